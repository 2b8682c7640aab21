// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Calibrates what the probes cost besides their hits: other processes' links, and breakpoints. */
#include <math.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/baseline.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/rounds.h"
#include "uprobe.skel.h"

/* With fewer processes than this, passing over their links is lost in the noise of a trap. */
#define MIN_OTHER_LINKS 8
/* What one link adds is measured with as many as there are, within these bounds. */
#define MIN_TRIAL_LINKS 128
#define MIN_CLASSIC_TRIAL_LINKS 16
#define MAX_TRIAL_LINKS 2048
#define LINK_ROUNDS 40
#define MAPPING_ROUNDS 12
#define COLD_ROUNDS 9
#define CACHE_LINE 64
/* Where the C library does not know the size of the second-level cache. */
#define USUAL_CACHE_BYTES (1L << 20)

/* The probed calibration function that has a single point, as a range; or one of no points. */
static struct point_range lone_calibration_func(const struct uprobes *uprobes,
						unsigned int *hit_kind)
{
	vec_for(range, &uprobes->calibration_ranges) {
		for (size_t i = range->first; i < range->first + range->count; i++) {
			const struct point *point = &uprobes->layout.points.items[i];

			*hit_kind = point->hit_kind;
			if (point->flags & POINT_ENTRY &&
			    point->target < uprobes->target_count + HIT_IDLE &&
			    (point->flags & (POINT_EXIT | POINT_FAST) || !uprobes->measuring))
				return (struct point_range){ .binary = range->binary,
							     .first = i,
							     .count = 1 };
		}
	}
	return (struct point_range){};
}

/* Adds `weight` times the cost of one call of the calibration function. */
static void weigh_call(struct uprobes *uprobes, unsigned int hit_kind, double weight,
		       struct other_links *sum)
{
	struct calibrator calibrator = calibrator_new(uprobes, 0, NULL);
	struct trial *trial = &calibrator.trials[hit_kind];

	for (int round = 0; round < LINK_ROUNDS; round++)
		calibrator_try(&calibrator, hit_kind);
	sum->each_ns += weight * samples_conclude(&trial->call_ns).per_run;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct calibration call = samples_conclude(&trial->calls[i]);

		sum->each[i] += call.done ? weight * call.per_run : NAN;
	}
	calibrator_clear(&calibrator);
}

/* The links are real ones for real processes, since their cost is mostly that of cache misses. */
static void calibrate_other_links(struct uprobes *uprobes, const struct pids *pids, size_t count)
{
	struct other_links *others = &uprobes->other_links;
	struct other_links sum = {};
	struct fds links = {};
	unsigned int hit_kind = 0;
	struct point_range range = lone_calibration_func(uprobes, &hit_kind);
	size_t passed = 0;

	others->calibrated_with = count;
	if (!range.count || !uprobes->calibration_links.count)
		return;
	weigh_call(uprobes, hit_kind, -1, &sum);
	for (size_t i = 0; i < count; i++) {
		if (!uprobes_attach(uprobes, &range, pids->items[i % pids->count], &links))
			passed += hit_kind < HIT_FAST ? 1 : 2;
	}
	weigh_call(uprobes, hit_kind, 1, &sum);
	closer_take(uprobes->closer, &links);
	if (!passed)
		return;
	/* fmax() also turns the NAN of a metric that was not read into 0. */
	others->each_ns = fmax(sum.each_ns, 0) / (double)passed;
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		others->each[i] = fmax(sum.each[i], 0) / (double)passed;
}

void uprobes_update_other_links(struct uprobes *uprobes)
{
	struct other_links *others = &uprobes->other_links;
	size_t fewest = uprobes->kind == UPROBE_MULTI ? MIN_TRIAL_LINKS : MIN_CLASSIC_TRIAL_LINKS;
	struct pids pids = {};
	size_t most = scope_list_linked(uprobes->scope, &pids);
	size_t wanted;

	others->count = pids.count ? pids.count - 1 : 0;
	others->most = MAX(others->most, most ? most - 1 : 0);
	wanted = MIN(MAX(others->count, fewest), MAX_TRIAL_LINKS);
	if (others->count >= MIN_OTHER_LINKS && 2 * wanted > 3 * others->calibrated_with)
		calibrate_other_links(uprobes, &pids, wanted);
	vec_free(&pids);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		uprobes->skel->bss->other_links_cost[i] =
			llround(ldexp((double)others->count * others->each[i], COST_FRACTION_BITS));
}

/* Our own link also puts its breakpoints into each new mapping of our own file. */
static double time_mapping(const struct uprobes *uprobes, const struct binary *self)
{
	size_t page = getpagesize();
	double times[MAPPING_ROUNDS];

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		__u64 start_ns = clock_now_ns();
		void *mapped = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE, self->fd,
				    (off_t)(uprobes->sled_offset / page * page));

		if (mapped != MAP_FAILED)
			munmap(mapped, 2 * page);
		times[i] = (double)(clock_now_ns() - start_ns);
	}
	return baseline_of(times, ARRAY_SIZE(times)).per_run;
}

double uprobes_time_breakpoint(struct uprobes *uprobes)
{
	const struct binary *self = uprobes->calibration_ranges.items->binary;
	AUTO_CLOSE int prog_fd = uprobe_load_idle(uprobes->kind);
	__u64 offsets[CALIBRATION_SLED_POINTS];
	struct uprobe_request request = {
		.kind = uprobes->kind,
		.prog_fd = prog_fd,
		.path = self->attach_path,
		.offsets = offsets,
		.count = uprobes->kind == UPROBE_MULTI ? CALIBRATION_SLED_POINTS
						       : MIN_CLASSIC_TRIAL_LINKS,
		.pid = getpid(),
	};
	double without_ns = time_mapping(uprobes, self);
	double with_ns = without_ns;
	struct fds links = {};

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		offsets[i] = uprobes->sled_offset + 4 * i;
	if (prog_fd >= 0 && !uprobe_attach(&request, &links))
		with_ns = time_mapping(uprobes, self);
	closer_take(uprobes->closer, &links);
	return fmax(with_ns - without_ns, 0) / (double)request.count;
}

double uprobes_time_cold_hit(const struct uprobes *uprobes, double *evict_ns)
{
	long cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
	size_t bytes = 2 * (cache_bytes > 0 ? cache_bytes : USUAL_CACHE_BYTES);
	AUTO_FREE char *buffer = xcalloc(1, bytes);
	double evictions[COLD_ROUNDS], excesses[COLD_ROUNDS];
	unsigned int hit_kind = HIT_IDLE + INSN_EMULATED;
	double cold_ns;

	for (unsigned int kind = HIT_IDLE; !calibration_is_probed(uprobes, hit_kind); kind++) {
		if (kind == HIT_EMULATED_RET)
			return 0;
		hit_kind = kind;
	}
	for (size_t round = 0; round < COLD_ROUNDS; round++) {
		__u64 start_ns = clock_now_ns();
		__u64 evicted_ns;

		for (size_t i = 0; i < bytes; i += CACHE_LINE)
			((volatile char *)buffer)[i] = 1;
		evicted_ns = clock_now_ns();
		calibration_call(hit_kind, true);
		excesses[round] =
			(double)(clock_now_ns() - evicted_ns) - uprobes->hit_costs[hit_kind].hit_ns;
		evictions[round] = (double)(evicted_ns - start_ns);
	}
	*evict_ns = fmax(baseline_of(evictions, COLD_ROUNDS).per_run, 1);
	cold_ns = fmax(baseline_of(excesses, COLD_ROUNDS).per_run, 0);
	log_debug("a cold hit takes %.0f ns more, after %.0f ns of other work", cold_ns, *evict_ns);
	return cold_ns;
}
