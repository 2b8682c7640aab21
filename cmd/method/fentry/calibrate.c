// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/calibrate.h"

#include <math.h>
#include <sys/param.h>

#include "host/cpus.h"
#include "method/baseline.h"
#include "method/empty.h"

#define PRICE_ROUNDS 8
#define PRICE_RUNS 64

/* An empty program, and the probes on it and on its subprogram. */
struct empty_prog {
	const struct fentry_arrays *arrays;
	enum fentry_context context;
	size_t kind; /* of the core that it runs on */
	int fd;
	struct fentry_pair caller;
	struct fentry_pair callee;
};

/* The tallies of one of its sites, as of the run before. */
struct site_reader {
	const struct empty_prog *prog;
	const struct fentry_cell *cell;
	__u64 runs[METRIC_SLOTS];
	__u64 sums[METRIC_SLOTS];
};

static struct empty_prog empty_prog_new(const struct fentry_arrays *arrays,
					enum fentry_context context, size_t kind, bool callee,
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

	return (struct empty_prog){ arrays,	     context,	     kind, empty_load(&shape),
				    FENTRY_DETACHED, FENTRY_DETACHED };
}

static void empty_prog_clear(struct empty_prog *prog)
{
	fentry_detach(&prog->callee);
	fentry_detach(&prog->caller);
	fd_close(&prog->fd);
}

static int attach(struct empty_prog *prog, __u32 site, bool guard)
{
	struct fentry_place place = {
		.site = site,
		.target_fd = prog->fd,
		.btf_id = site == SITE_CALLEE ? EMPTY_CALLEE_BTF_ID : EMPTY_ENTRY_BTF_ID,
		.guard = guard,
	};

	return prog->fd < 0 ? prog->fd
			    : fentry_attach(prog->arrays, &place,
					    site == SITE_CALLEE ? &prog->callee : &prog->caller);
}

/* Takes the run's readings from the sums, since a bucket is too coarse. */
static int run_and_read(void *context, double *readings)
{
	struct site_reader *reader = context;
	const struct empty_prog *prog = reader->prog;
	int err = prog->context == CONTEXT_BOUND ? empty_run(prog->fd, 1, NULL)
						 : empty_run_without_packet(prog->fd);

	for (__u32 i = 0; i < prog->arrays->object->settings.value_count; i++) {
		const struct fentry_tally *tally = &reader->cell->tallies[i];
		__u64 sum = tally->sum - tally->nested;

		if (tally->count == reader->runs[i] + 1)
			readings[i] = (double)(__s64)(sum - reader->sums[i]);
		reader->runs[i] = tally->count;
		reader->sums[i] = sum;
	}
	return err;
}

static void take_turns(void *reader)
{
	fentry_object_tend(((struct site_reader *)reader)->prog->arrays->object);
}

static int take_readings(const struct empty_prog *prog, __u32 site, struct calibration *results)
{
	const struct fentry_object *object = prog->arrays->object;
	struct site_reader reader = { prog, .cell = fentry_cell_at(prog->arrays, site, 0, 0) };
	struct baseline_trial trial = { .count = object->settings.value_count,
					.turn_ns = object->plan->turn_ns,
					.run = run_and_read,
					.take_turns = take_turns,
					.context = &reader };

	for (size_t i = 0; i < trial.count; i++)
		trial.awaited |= (__u64)counters_exist_on(object->plan->counters,
							  object->settings.metrics[i], prog->kind)
				 << i;
	return baselines_measure(&trial, results);
}

static int time_runs(const struct empty_prog *prog, double *run_ns)
{
	double times[PRICE_ROUNDS];

	for (size_t round = 0; round < PRICE_ROUNDS; round++) {
		__u32 mean_ns;
		int err = prog->fd < 0 ? prog->fd : empty_run(prog->fd, PRICE_RUNS, &mean_ns);

		if (err)
			return err;
		times[round] = mean_ns;
	}
	*run_ns = baseline_of(times, PRICE_ROUNDS).per_run;
	return 0;
}

/* Attaches, and finds the price on the way unless that is NULL. */
static int attach_and_time(struct empty_prog *prog, __u32 site, bool guard, struct price *price)
{
	double bare_ns = 0, counted_ns = 0, measured_ns = 0;
	int err = (price ? time_runs(prog, &bare_ns) : 0) ?: attach(prog, site, guard);

	if (err || !price)
		return err;
	fentry_set_every(prog->arrays, site, UINT32_MAX);
	err = time_runs(prog, &counted_ns);
	fentry_set_every(prog->arrays, site, 1);
	err = err ?: time_runs(prog, &measured_ns);
	if (err)
		return err;
	*price = (struct price){ fmax(counted_ns - bare_ns, 1), fmax(measured_ns - counted_ns, 0) };
	log_debug("the probes take %.0f ns to count a run, and %.0f more to measure it",
		  price->counting_ns, price->measuring_ns);
	return 0;
}

static int measure_baseline(const struct fentry_arrays *arrays, enum fentry_context context,
			    size_t kind, struct fentry_costs *costs, struct price *price)
{
	AUTO(empty_prog_clear)
	struct empty_prog prog =
		empty_prog_new(arrays, context, kind, costs->shape.subprog, costs->shape.arg_count);
	__u32 site = costs->shape.subprog ? SITE_CALLEE : SITE_CALLER;
	int err = attach_and_time(&prog, site, costs->shape.guard, price)
			  ?: take_readings(&prog, site, costs->in[context].on[kind].baseline);

	costs->stats_on =
		fentry_hook_info(costs->shape.subprog ? &prog.callee.entry : &prog.caller.entry)
			.run_cnt;
	return err;
}

/*
 * What a caller's reading grows by when its callee is probed, beyond what that probe times itself.
 */
static int measure_whole(const struct fentry_arrays *arrays, enum fentry_context context,
			 size_t kind, struct fentry_costs *costs)
{
	AUTO(empty_prog_clear)
	struct empty_prog prog =
		empty_prog_new(arrays, context, kind, true, costs->shape.arg_count);
	struct calibration *whole = costs->in[context].on[kind].whole;
	struct calibration alone[METRIC_SLOTS] = {};
	int err = attach(&prog, SITE_CALLER, false) ?: take_readings(&prog, SITE_CALLER, alone);

	err = err ?: attach(&prog, SITE_CALLEE, costs->shape.guard);
	err = err ?: take_readings(&prog, SITE_CALLER, whole);
	for (__u32 i = 0; i < arrays->object->settings.value_count; i++) {
		whole[i].per_run = MAX(whole[i].per_run - alone[i].per_run, 0);
		if (!whole[i].done || !alone[i].done)
			costs->in[context].on[kind].baseline[i] = whole[i] = (struct calibration){};
	}
	return err;
}

static int measure(const struct fentry_arrays *arrays, enum fentry_context context, size_t kind,
		   struct fentry_costs *costs, struct price *price)
{
	int err = measure_baseline(arrays, context, kind, costs, price);

	return err || !arrays->object->settings.nested
		       ? err
		       : measure_whole(arrays, context, kind, costs);
}

int fentry_calibrate(const struct fentry_arrays *arrays, struct fentry_costs *costs,
		     struct price *price)
{
	struct metric_plan *plan = arrays->object->plan;
	struct affinity allowed = affinity_get();
	int err = 0;

	for (size_t kind = 0; !err && kind < plan->counters->kinds; kind++) {
		metric_plan_move_to(plan, kind);
		err = measure(arrays, CONTEXT_BOUND, kind, costs, kind ? NULL : price);
		if (!err && arrays->object->migration_offset)
			err = measure(arrays, CONTEXT_MIGRATABLE, kind, costs, NULL);
		else
			costs->in[CONTEXT_MIGRATABLE] = costs->in[CONTEXT_BOUND];
	}
	if (plan->counters->kinds > 1)
		affinity_set(&allowed);
	if (err)
		return log_err(
			err,
			"cannot calibrate with an empty program: %s; 'raw every 1' goes without",
			strerror(-err));
	return 0;
}

int fentry_find_price(const struct fentry_arrays *arrays, struct price *price)
{
	AUTO(empty_prog_clear)
	struct empty_prog prog = empty_prog_new(arrays, CONTEXT_BOUND, 0, false, 1);
	int err = attach_and_time(&prog, SITE_CALLER, arrays->object->has_switches, price);

	if (err)
		return log_err(
			err,
			"cannot time the probes on an empty program: %s; 'every 1' with no 'budget' goes without",
			strerror(-err));
	return 0;
}
