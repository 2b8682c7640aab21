// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/calibrate.h"

#include <sys/param.h>

#include "base/clock.h"
#include "method/baseline.h"
#include "method/empty.h"

#define WARM_UP_RUNS 32
#define READINGS 200
/* Long enough for every multiplexed group to get a turn. */
#define PATIENCE_NS (100 * NS_PER_MS)
#define FEWEST_READINGS 10

/* An empty program, and the probes on it and on its subprogram. */
struct rig {
	struct fentry_kernel *kernel;
	enum fentry_context context;
	int fd;
	struct fentry_pair caller;
	struct fentry_pair callee;
};

struct readings {
	double values[READINGS];
	size_t count;
	__u64 runs;
	__u64 sum;
};

static struct rig rig_new(struct fentry_kernel *kernel, enum fentry_context context, bool callee,
			  __u32 arg_count)
{
	/* Types that take no network privileges, and whose test runs have the wanted context. */
	static const enum bpf_prog_type types[CONTEXT_COUNT] = {
		[CONTEXT_BOUND] = BPF_PROG_TYPE_SOCKET_FILTER,
		[CONTEXT_MIGRATABLE] = BPF_PROG_TYPE_RAW_TRACEPOINT,
	};
	struct empty_shape shape = {
		.type = types[context], .btf = true, .callee = callee, .arg_count = arg_count
	};

	return (struct rig){ kernel, context, empty_load(&shape), FENTRY_DETACHED,
			     FENTRY_DETACHED };
}

static void rig_clear(struct rig *rig)
{
	fentry_detach(&rig->callee);
	fentry_detach(&rig->caller);
	fd_close(&rig->fd);
}

static int rig_attach(struct rig *rig, __u32 site, bool guard)
{
	struct fentry_place place = {
		.site = site,
		.target_fd = rig->fd,
		.btf_id = site == SITE_CALLEE ? EMPTY_CALLEE_BTF_ID : EMPTY_ENTRY_BTF_ID,
		.guard = guard,
	};

	return rig->fd < 0 ? rig->fd
			   : fentry_attach(rig->kernel, &place,
					   site == SITE_CALLEE ? &rig->callee : &rig->caller);
}

/* Takes the latest run's reading from the sums, since a bucket is too coarse. */
static void take_reading(struct readings *readings, const struct fentry_tally *tally, bool keep)
{
	__u64 sum = tally->sum - tally->nested;

	if (keep && tally->count == readings->runs + 1 && readings->count < READINGS)
		readings->values[readings->count++] = (double)(__s64)(sum - readings->sum);
	readings->runs = tally->count;
	readings->sum = sum;
}

static int rig_measure(const struct rig *rig, __u32 site, struct calibration *results)
{
	const struct fentry_cell *cell = fentry_cell_at(rig->kernel, site, 0, 0);
	__u32 count = rig->kernel->settings.value_count;
	AUTO_FREE struct readings *readings = xcalloc(count, sizeof(*readings));
	__u64 deadline_ns = 0;
	size_t fewest = 0;

	for (size_t run = 0; fewest < READINGS; run++) {
		int err = rig->context == CONTEXT_BOUND ? empty_run(rig->fd, 1, NULL)
							: empty_run_without_packet(rig->fd);

		if (err)
			return err;
		fewest = READINGS;
		for (__u32 i = 0; i < count; i++) {
			take_reading(&readings[i], &cell->tallies[i], run >= WARM_UP_RUNS);
			fewest = MIN(fewest, readings[i].count);
		}
		if (run < WARM_UP_RUNS + READINGS)
			continue;
		fentry_kernel_tend(rig->kernel);
		deadline_ns = deadline_ns
				      ?: clock_now_ns() + PATIENCE_NS +
						 METRIC_MAX * rig->kernel->counters->turn_ns;
		if (clock_now_ns() > deadline_ns)
			break;
	}
	for (__u32 i = 0; i < count; i++) {
		if (readings[i].count >= FEWEST_READINGS)
			results[i] = baseline_of(readings[i].values, readings[i].count);
	}
	return 0;
}

static int measure_baseline(struct fentry_kernel *kernel, enum fentry_context context,
			    struct fentry_costs *costs)
{
	AUTO(rig_clear)
	struct rig rig = rig_new(kernel, context, costs->shape.subprog, costs->shape.arg_count);
	__u32 site = costs->shape.subprog ? SITE_CALLEE : SITE_CALLER;
	int err = rig_attach(&rig, site, costs->shape.guard)
			  ?: rig_measure(&rig, site, costs->in[context].baseline);

	costs->stats_on =
		fentry_hook_info(costs->shape.subprog ? &rig.callee.entry : &rig.caller.entry)
			.run_cnt;
	return err;
}

/* What a caller's reading grows by when its callee is probed, beyond what that probe times itself.
 */
static int measure_whole(struct fentry_kernel *kernel, enum fentry_context context,
			 struct fentry_costs *costs)
{
	AUTO(rig_clear) struct rig rig = rig_new(kernel, context, true, costs->shape.arg_count);
	struct calibration *whole = costs->in[context].whole;
	struct calibration alone[METRIC_SLOTS] = {};
	int err = rig_attach(&rig, SITE_CALLER, false) ?: rig_measure(&rig, SITE_CALLER, alone);

	err = err ?: rig_attach(&rig, SITE_CALLEE, costs->shape.guard);
	err = err ?: rig_measure(&rig, SITE_CALLER, whole);
	for (__u32 i = 0; i < kernel->settings.value_count; i++) {
		whole[i].per_run = MAX(whole[i].per_run - alone[i].per_run, 0);
		if (!whole[i].done || !alone[i].done)
			costs->in[context].baseline[i] = whole[i] = (struct calibration){};
	}
	return err;
}

static int measure(struct fentry_kernel *kernel, enum fentry_context context,
		   struct fentry_costs *costs)
{
	int err = measure_baseline(kernel, context, costs);

	return err || !kernel->settings.nested ? err : measure_whole(kernel, context, costs);
}

int fentry_calibrate(struct fentry_kernel *kernel, struct fentry_costs *costs)
{
	int err = measure(kernel, CONTEXT_BOUND, costs);

	if (!err && kernel->migration_offset)
		err = measure(kernel, CONTEXT_MIGRATABLE, costs);
	else
		costs->in[CONTEXT_MIGRATABLE] = costs->in[CONTEXT_BOUND];
	if (err)
		return log_err(err,
			       "cannot calibrate with an empty program: %s; 'raw' goes without",
			       strerror(-err));
	return 0;
}
