// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Runs the very programs and counters that will measure the targets around functions that do
 * nothing. Each round takes every kind of hit in turn, so that a change of pace reaches all alike.
 */
#include <bpf/bpf.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/cpus.h"
#include "method/baseline.h"
#include "method/uprobe/attach/scope.h"
#include "uprobe.skel.h"

#define USUAL_NS (30 * NS_PER_MS)
/* A slow machine, or a counter that gets only turns on the PMU, may take this long. */
#define LONGEST_NS (120 * NS_PER_MS)
#define FEWEST_SAMPLES 9
#define MOST_ROUNDS 500
/* More rounds add nothing once so many in a row have taken the same time, within this share. */
#define STEADY_ROUNDS 16
#define STEADY_SHARE 0.01
#define TIMED_CALLS 2
/* With fewer processes than this, passing over their links is lost in the noise of a trap. */
#define FEWEST_OTHER_LINKS 8
/* What one link adds is measured with as many as there are, within these bounds. */
#define FEWEST_TRIAL_LINKS 128
#define FEWEST_CLASSIC_TRIAL_LINKS 16
#define MOST_TRIAL_LINKS 2048
#define LINK_ROUNDS 40
#define MAPPING_ROUNDS 12

struct samples {
	double *items;
	size_t count;
	size_t room;
};

struct trial {
	struct samples windows[METRIC_SLOTS];
	struct samples calls[METRIC_SLOTS]; /* what the probes of one call cost its caller */
	struct samples call_ns;
};

struct calibrator {
	struct uprobes *uprobes;
	bool corrects;
	size_t kind; /* of the core that it runs on */
	struct hit_cost *costs; /* by kind of hit: its findings */
	bool ticked[METRIC_SLOTS]; /* it counted something for the dummies' caller */
	struct trial trials[HIT_KINDS];
};

/* The readings of one call; NAN where it was lost. */
struct call_readings {
	double values[METRIC_SLOTS];
};

static bool is_probed(const struct uprobes *uprobes, unsigned int dummy)
{
	return uprobes->funcs[uprobes->target_count + dummy].pairing != PAIR_LEFT_OUT;
}

/* The readings of the call that ended last. At first ours is the only thread that met a probe. */
static struct call_readings last_call(struct calibrator *calibrator)
{
	const struct bpf_map *threads = calibrator->uprobes->skel->maps.threads;
	AUTO_FREE struct outcome *outcomes = xcalloc(1, bpf_map__value_size(threads));
	struct call_readings readings;
	bool found;

	if (!calibrator->uprobes->own_task)
		bpf_map_get_next_key(bpf_map__fd(threads), NULL, &calibrator->uprobes->own_task);
	found = !bpf_map_lookup_elem(bpf_map__fd(threads), &calibrator->uprobes->own_task,
				     outcomes);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		bool measured = found && uprobes_reads(calibrator->uprobes, i) &&
				outcomes[i].loss == LOSS_NONE;

		readings.values[i] = measured ? (double)outcomes[i].raw : NAN;
	}
	return readings;
}

static void add_sample(struct samples *samples, double value)
{
	if (!isnan(value))
		*vec_push(samples) = value;
}

static void try_hit_kind(struct calibrator *calibrator, unsigned int hit_kind)
{
	struct trial *trial = &calibrator->trials[hit_kind];
	struct call_readings alone, with, without;
	__u64 start_ns = clock_now_ns();

	for (int i = 0; i < TIMED_CALLS; i++)
		dummy_call(hit_kind, true);
	add_sample(&trial->call_ns, (double)(clock_now_ns() - start_ns) / TIMED_CALLS);
	if (!calibrator->corrects)
		return;
	alone = last_call(calibrator);
	dummy_call_nested(hit_kind, true);
	with = last_call(calibrator);
	dummy_call_nested(hit_kind, false);
	without = last_call(calibrator);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		calibrator->ticked[i] |= without.values[i] != 0;
		add_sample(&trial->windows[i], alone.values[i]);
		add_sample(&trial->calls[i],
			   (with.values[i] - without.values[i]) / DUMMY_NESTED_CALLS);
	}
}

static bool has_enough(const struct calibrator *calibrator)
{
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct trial *trial = &calibrator->trials[hit_kind];

		for (size_t i = 0; is_probed(calibrator->uprobes, hit_kind) && i < METRIC_SLOTS;
		     i++) {
			if (calibrator->corrects && uprobes_reads(calibrator->uprobes, i) &&
			    counters_exist_on(calibrator->uprobes->plan.counters, i,
					      calibrator->kind) &&
			    trial->calls[i].count < FEWEST_SAMPLES)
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

		for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
			if (is_probed(calibrator->uprobes, hit_kind))
				try_hit_kind(calibrator, hit_kind);
		}
		uprobes_take_turns(calibrator->uprobes);
		spent_ns = clock_now_ns() - start_ns;
		if (round >= FEWEST_SAMPLES && spent_ns >= LONGEST_NS)
			return;
		if ((round >= MOST_ROUNDS || spent_ns >= USUAL_NS || is_steady(calibrator)) &&
		    has_enough(calibrator))
			return;
	}
}

static struct calibration conclude(struct samples *samples)
{
	struct calibration result = {};

	if (samples->count)
		result = baseline_of(samples->items, samples->count);
	vec_free(samples);
	return result;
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

	hit_cost->hit_ns = conclude(&trial->call_ns).per_run;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct calibration *window = &hit_cost->windows[i];

		calibrator->uprobes->stood_still[i] |=
			calibrator->corrects && !calibrator->ticked[i];
		*window = conclude(&trial->windows[i]);
		hit_cost->whole[i] = conclude(&trial->calls[i]);
		/* A first instruction is part of its function's cost, whatever its class. */
		if (counts_user_instructions(&calibrator->uprobes->config->metrics.items[i]))
			window->per_run = fmax(window->per_run - dummy_instructions(hit_kind), 0);
	}
}

/* A timed call has two hits. Subtracting the exit's, known from a lone `ret`, leaves the entry's.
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

static void publish(struct uprobes *uprobes, struct hit_cost (*costs)[HIT_KINDS],
		    unsigned int hit_kind)
{
	struct uprobe_bpf__bss *shared = uprobes->skel->bss;

	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		double least = uprobes->hit_costs[hit_kind].windows[i].per_run;

		shared->windows[hit_kind][i] = llround(least);
		for (size_t kind = 0; kind < uprobes->plan.counters->kinds; kind++) {
			const struct hit_cost *own = &costs[kind][hit_kind];

			shared->window_excess[kind][hit_kind][i] =
				llround(fmax(own->windows[i].per_run - least, 0));
			shared->hit_costs[kind][hit_kind][i] =
				llround(ldexp(fmax(own->whole[i].per_run, 0), COST_FRACTION_BITS));
		}
	}
}

static void calibrate_on(struct uprobes *uprobes, size_t kind, struct hit_cost *costs)
{
	struct calibrator calibrator = { .uprobes = uprobes,
					 .corrects = is_probed(uprobes, DUMMY_CALLER),
					 .kind = kind,
					 .costs = costs };

	metric_plan_move_to(&uprobes->plan, kind);
	run_rounds(&calibrator);
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++)
		conclude_trial(&calibrator, hit_kind);
	if (uprobes->measuring)
		take_off_exits(costs);
}

int uprobes_calibrate(struct uprobes *uprobes)
{
	struct hit_cost costs[CORE_KINDS][HIT_KINDS] = {};
	struct affinity allowed = affinity_get();
	int err = 0;

	vec_for(range, &uprobes->dummy_ranges)
		err = uprobes_attach(uprobes, range, getpid(), &uprobes->dummy_links);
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

/* The probed dummy that has a single point, as a range; or one of no points. */
static struct point_range lone_dummy(const struct uprobes *uprobes, unsigned int *hit_kind)
{
	vec_for(range, &uprobes->dummy_ranges) {
		for (size_t i = range->first; i < range->first + range->count; i++) {
			const struct point *point = &uprobes->layout.points.items[i];

			*hit_kind = point->hit_kind;
			if (point->flags & POINT_ENTRY &&
			    point->target < uprobes->target_count + HIT_KINDS &&
			    (point->flags & (POINT_EXIT | POINT_FAST) || !uprobes->measuring))
				return (struct point_range){ range->binary, i, 1 };
		}
	}
	return (struct point_range){};
}

/* Adds `weight` times the cost of one call of the dummy. */
static void weigh_call(struct uprobes *uprobes, unsigned int hit_kind, double weight,
		       struct other_links *sum)
{
	struct calibrator calibrator = { .uprobes = uprobes,
					 .corrects = is_probed(uprobes, DUMMY_CALLER) };
	struct trial *trial = &calibrator.trials[hit_kind];

	for (int round = 0; round < LINK_ROUNDS; round++)
		try_hit_kind(&calibrator, hit_kind);
	sum->each_ns += weight * conclude(&trial->call_ns).per_run;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct calibration call = conclude(&trial->calls[i]);

		sum->each[i] += call.done ? weight * call.per_run : NAN;
		vec_free(&trial->windows[i]);
	}
}

/* The links are real ones for real processes, since their cost is mostly that of cache misses. */
static void calibrate_other_links(struct uprobes *uprobes, const struct pids *pids, size_t count)
{
	struct other_links *others = &uprobes->other_links;
	struct other_links sum = {};
	struct fds links = {};
	unsigned int hit_kind = 0;
	struct point_range range = lone_dummy(uprobes, &hit_kind);
	size_t passed = 0;

	others->calibrated_with = count;
	if (!range.count || !uprobes->dummy_links.count)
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
	size_t fewest =
		uprobes->kind == UPROBE_MULTI ? FEWEST_TRIAL_LINKS : FEWEST_CLASSIC_TRIAL_LINKS;
	struct pids pids = {};
	size_t most = scope_list_linked(uprobes->scope, &pids);
	size_t wanted;

	others->count = pids.count ? pids.count - 1 : 0;
	others->most = MAX(others->most, most ? most - 1 : 0);
	wanted = MIN(MAX(others->count, fewest), MOST_TRIAL_LINKS);
	if (others->count >= FEWEST_OTHER_LINKS && 2 * wanted > 3 * others->calibrated_with)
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
	const struct binary *self = uprobes->dummy_ranges.items->binary;
	AUTO_CLOSE int prog_fd = uprobe_load_idle(uprobes->kind);
	__u64 offsets[DUMMY_SLED_POINTS];
	struct uprobe_request request = {
		.kind = uprobes->kind,
		.prog_fd = prog_fd,
		.path = self->attach_path,
		.offsets = offsets,
		.count = uprobes->kind == UPROBE_MULTI ? DUMMY_SLED_POINTS
						       : FEWEST_CLASSIC_TRIAL_LINKS,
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
