// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What each kind of hit costs: at the start, and again as the machine changes its pace. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/cpus.h"
#include "method/baseline.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/rounds.h"
#include "uprobe.skel.h"

#define USUAL_NS (30 * NS_PER_MS)
/* A slow machine, or a counter that gets only turns on the PMU, may take this long. */
#define MAX_NS (120 * NS_PER_MS)
#define MIN_SAMPLES 9
#define MAX_ROUNDS 500
/* More rounds add nothing once so many in a row have taken the same time, within this share. */
#define STEADY_ROUNDS 16
#define STEADY_SHARE 0.01
/* During the run, rounds come a few at a time, after one that only warms the caches. */
#define ROUNDS_AT_ONCE 3
/* Many links that wait to be closed may be those that side_costs.c has put on a calibration
 * function. */
#define MAX_BACKLOG 16
#define IDLE_TIMINGS 8
#define IDLE_CALLS 4

static bool has_enough(const struct calibrator *calibrator)
{
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct trial *trial = &calibrator->trials[hit_kind];

		for (size_t i = 0;
		     calibration_is_probed(calibrator->uprobes, hit_kind) && i < METRIC_SLOTS;
		     i++) {
			if (calibrator->corrects && uprobes_reads(calibrator->uprobes, i) &&
			    counters_exist_on(calibrator->uprobes->plan.counters, i,
					      calibrator->kind) &&
			    trial->calls[i].count < MIN_SAMPLES)
				return false;
		}
	}
	return true;
}

static bool is_steady(const struct calibrator *calibrator)
{
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct samples *times = &calibrator->trials[hit_kind].call_ns;

		if (times->count && times->count < STEADY_ROUNDS)
			return false;
		for (size_t i = 1; times->count && i < STEADY_ROUNDS; i++) {
			const double *last = &times->items[times->count - 1];

			if (fabs(*(last - i) - *last) > STEADY_SHARE * *last)
				return false;
		}
	}
	return true;
}

static void run_rounds(struct calibrator *calibrator)
{
	__u64 start_ns = clock_now_ns();

	for (int round = 1;; round++) {
		__u64 spent_ns;

		calibrator_round(calibrator);
		uprobes_take_turns(calibrator->uprobes);
		spent_ns = clock_now_ns() - start_ns;
		if (round >= MIN_SAMPLES && spent_ns >= MAX_NS)
			return;
		if ((round >= MAX_ROUNDS || spent_ns >= USUAL_NS || is_steady(calibrator)) &&
		    has_enough(calibrator))
			return;
	}
}

static bool counts_user_instructions(const struct metric *metric)
{
	return metric->source == METRIC_PERF && metric->type == PERF_TYPE_HARDWARE &&
	       metric->config[0] == PERF_COUNT_HW_INSTRUCTIONS && metric->mode != MODE_KERNEL;
}

static void conclude_trial(struct calibrator *calibrator, unsigned int hit_kind)
{
	struct hit_cost *hit_cost = &calibrator->costs[hit_kind];
	struct trial *trial = &calibrator->trials[hit_kind];

	hit_cost->hit_ns = samples_conclude(&trial->call_ns).per_run;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct calibration *window = &hit_cost->windows[i];

		*window = samples_conclude(&trial->windows[i]);
		hit_cost->whole[i] = samples_conclude(&trial->calls[i]);
		/* A first instruction is part of its function's cost, whatever its class. */
		if (counts_user_instructions(&calibrator->uprobes->config->metrics.items[i]))
			window->per_run =
				fmax(window->per_run - calibration_instructions(hit_kind), 0);
	}
}

/*
 * A timed call has two hits. Subtracting the exit's, known from a lone `ret`, leaves the entry's.
 */
static void take_off_exits(struct hit_cost *costs)
{
	const struct hit_cost *exit = &costs[INSN_RET];

	for (unsigned int hit_kind = 0; hit_kind < HIT_FAST; hit_kind++) {
		struct hit_cost *hit_cost = &costs[hit_kind];

		if (hit_cost == exit)
			continue;
		hit_cost->hit_ns = fmax(hit_cost->hit_ns - exit->hit_ns, 0);
		for (size_t i = 0; i < METRIC_SLOTS; i++)
			hit_cost->whole[i].per_run -= exit->whole[i].per_run;
	}
}

/* Rows show the costs of the kind of core that has the lowest window. */
static void keep_least(struct uprobes *uprobes, struct hit_cost (*costs)[HIT_KINDS],
		       unsigned int hit_kind)
{
	struct hit_cost *least = &uprobes->hit_costs[hit_kind];

	*least = costs[0][hit_kind];
	for (size_t kind = 1; kind < uprobes->plan.counters->kinds; kind++) {
		const struct hit_cost *own = &costs[kind][hit_kind];

		for (size_t i = 0; i < METRIC_SLOTS; i++) {
			double spread = fmax(least->windows[i].spread, own->windows[i].spread);

			if (own->windows[i].done &&
			    (!least->windows[i].done ||
			     own->windows[i].per_run < least->windows[i].per_run)) {
				least->windows[i] = own->windows[i];
				least->whole[i] = own->whole[i];
			}
			least->windows[i].spread = spread;
		}
	}
}

static void publish_metric(struct uprobes *uprobes, size_t kind, unsigned int hit_kind,
			   const struct hit_cost *cost, size_t metric)
{
	struct uprobe_bpf__bss *shared = uprobes->skel->bss;
	double baseline = uprobes->hit_costs[hit_kind].windows[metric].per_run;

	shared->windows[hit_kind][metric] = llround(baseline);
	shared->window_excess[kind][hit_kind][metric] =
		cost->windows[metric].done ? llround(cost->windows[metric].per_run - baseline) : 0;
	shared->hit_costs[kind][hit_kind][metric] =
		llround(ldexp(fmax(cost->whole[metric].per_run, 0), COST_FRACTION_BITS));
}

static void publish(struct uprobes *uprobes, struct hit_cost (*costs)[HIT_KINDS],
		    unsigned int hit_kind)
{
	for (size_t kind = 0; kind < uprobes->plan.counters->kinds; kind++) {
		for (size_t i = 0; i < METRIC_SLOTS; i++)
			publish_metric(uprobes, kind, hit_kind, &costs[kind][hit_kind], i);
	}
}

static void conclude_trials(struct calibrator *calibrator)
{
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++)
		conclude_trial(calibrator, hit_kind);
	if (calibrator->uprobes->measuring)
		take_off_exits(calibrator->costs);
	calibrator->rounds = 0;
}

static void calibrate_on(struct uprobes *uprobes, size_t kind, struct hit_cost *costs)
{
	struct calibrator calibrator = calibrator_new(uprobes, kind, costs);

	metric_plan_move_to(&uprobes->plan, kind);
	run_rounds(&calibrator);
	conclude_trials(&calibrator);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		uprobes->stood_still[i] |= calibrator.corrects && !calibrator.ticked[i];
}

int uprobes_calibrate(struct uprobes *uprobes)
{
	struct hit_cost costs[CORE_KINDS][HIT_KINDS] = {};
	struct affinity allowed = affinity_get();
	int err = 0;

	vec_for(range, &uprobes->calibration_ranges)
		err = uprobes_attach(uprobes, range, getpid(), &uprobes->calibration_links);
	if (err)
		return uprobes_refuse(uprobes, err, "cannot probe bpfprof's own file to calibrate");
	for (size_t kind = 0; kind < uprobes->plan.counters->kinds; kind++)
		calibrate_on(uprobes, kind, costs[kind]);
	if (uprobes->plan.counters->kinds > 1)
		affinity_set(&allowed);
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		keep_least(uprobes, costs, hit_kind);
		publish(uprobes, costs, hit_kind);
	}
	uprobes->skel->bss->exit_ns = llround(fmax(uprobes->hit_costs[INSN_RET].hit_ns, NS_PER_US));
	return 0;
}

/* Other events count the same at any pace, and the first calibration has more rounds. */
static bool follows_pace(const struct uprobes *uprobes, size_t index)
{
	const struct metric *metric = &uprobes->config->metrics.items[index];

	return uprobes_reads(uprobes, index) &&
	       (!strcmp(metric->unit, "ns") || (metric->type == PERF_TYPE_HARDWARE &&
						metric->config[0] == PERF_COUNT_HW_CPU_CYCLES));
}

/* Rows keep the first baseline. The probes take off each call what it has moved by since. */
static void adopt_pace(struct calibrator *calibrator)
{
	struct uprobes *uprobes = calibrator->uprobes;
	struct hit_cost costs[HIT_KINDS] = {};

	calibrator->costs = costs;
	conclude_trials(calibrator);
	calibrator->costs = NULL;
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct hit_cost *cost = &costs[hit_kind];

		if (cost->hit_ns)
			log_debug("a hit of kind %u now takes %.0f ns", hit_kind, cost->hit_ns);
		uprobes->hit_costs[hit_kind].hit_ns = cost->hit_ns;
		for (size_t i = 0; i < METRIC_SLOTS; i++) {
			if (follows_pace(uprobes, i) && cost->windows[i].done &&
			    cost->whole[i].done &&
			    (hit_kind >= HIT_FAST || costs[INSN_RET].whole[i].done))
				publish_metric(uprobes, calibrator->kind, hit_kind, cost, i);
		}
	}
}

void uprobes_recalibrate(struct uprobes *uprobes, double share)
{
	struct recalibration *again = &uprobes->recalibration;
	size_t kind = counters_kind_of(uprobes->plan.counters, sched_getcpu());
	struct calibrator warm_up = calibrator_new(uprobes, kind, NULL);
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	if (clock_now_ns() < again->due_ns || again->hits == uprobes->slowdown.hits ||
	    !uprobes->calibration_links.count || scope_backlog(uprobes->scope) > MAX_BACKLOG)
		return;
	if (again->calibrator && again->calibrator->kind != kind)
		uprobes_clear_calibrator(uprobes);
	if (!again->calibrator)
		again->calibrator = xmemdup(&warm_up, sizeof(warm_up));
	calibrator_round(&warm_up);
	calibrator_clear(&warm_up);
	for (int i = 0; i < ROUNDS_AT_ONCE; i++)
		calibrator_round(again->calibrator);
	if (again->calibrator->rounds >= MIN_SAMPLES) {
		adopt_pace(again->calibrator);
		again->hits = uprobes->slowdown.hits;
	}
	again->due_ns =
		clock_now_ns() +
		(__u64)((double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / share);
}

void uprobes_clear_calibrator(struct uprobes *uprobes)
{
	if (uprobes->recalibration.calibrator)
		calibrator_clear(uprobes->recalibration.calibrator);
	free(take_ptr(uprobes->recalibration.calibrator));
}

double uprobes_time_idle_hit(struct uprobes *uprobes, unsigned int hit_kind)
{
	double times[IDLE_TIMINGS];

	if (!uprobes->calibration_links.count)
		return uprobes->hit_costs[hit_kind].hit_ns;
	for (size_t i = 0; i < IDLE_TIMINGS; i++) {
		__u64 start_ns = clock_now_ns();

		for (int call = 0; call < IDLE_CALLS; call++)
			calibration_call(hit_kind, true);
		times[i] = (double)(clock_now_ns() - start_ns) / IDLE_CALLS;
	}
	return uprobes->hit_costs[hit_kind].hit_ns = baseline_of(times, IDLE_TIMINGS).per_run;
}
