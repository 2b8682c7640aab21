// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Runs the very programs and counters that will measure the targets around functions that do
 * nothing. Each round takes every kind of toll in turn, so that a change of pace reaches all alike.
 */
#include <bpf/bpf.h>
#include <math.h>

#include "base/clock.h"
#include "measure/baseline.h"
#include "measure/uprobe_state.h"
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

struct bench {
	struct uprobes *uprobes;
	bool corrects;
	__u64 task; /* our key in the map of threads */
	struct trial trials[TOLL_KINDS];
};

/* The readings of one call; NAN where it was lost. */
struct call_readings {
	double values[METRIC_SLOTS];
};

static bool is_probed(const struct uprobes *uprobes, unsigned int dummy)
{
	return uprobes->subjects[uprobes->target_count + dummy].pairing != PAIR_LEFT_OUT;
}

/* The readings of the call that ended last. Ours is the only thread that has met a probe. */
static struct call_readings last_call(struct bench *bench)
{
	const struct bpf_map *threads = bench->uprobes->skel->maps.threads;
	AUTO_FREE struct outcome *outcomes = xcalloc(1, bpf_map__value_size(threads));
	struct call_readings readings;
	bool found;

	if (!bench->task)
		bpf_map_get_next_key(bpf_map__fd(threads), NULL, &bench->task);
	found = !bpf_map_lookup_elem(bpf_map__fd(threads), &bench->task, outcomes);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		bool measured =
			found && uprobes_reads(bench->uprobes, i) && outcomes[i].loss == LOSS_COUNT;

		readings.values[i] = measured ? (double)outcomes[i].raw : NAN;
	}
	return readings;
}

static void add_sample(struct samples *samples, double value)
{
	if (!isnan(value))
		*vec_push(samples) = value;
}

static void try_toll(struct bench *bench, unsigned int toll)
{
	struct trial *trial = &bench->trials[toll];
	struct call_readings alone, with, without;
	__u64 start_ns = clock_now_ns();

	for (int i = 0; i < TIMED_CALLS; i++)
		dummy_call(toll, true);
	add_sample(&trial->call_ns, (double)(clock_now_ns() - start_ns) / TIMED_CALLS);
	if (!bench->corrects)
		return;
	alone = last_call(bench);
	dummy_call_nested(toll, true);
	with = last_call(bench);
	dummy_call_nested(toll, false);
	without = last_call(bench);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		add_sample(&trial->windows[i], alone.values[i]);
		add_sample(&trial->calls[i],
			   (with.values[i] - without.values[i]) / DUMMY_NESTED_CALLS);
	}
}

static bool has_enough(const struct bench *bench)
{
	for (unsigned int toll = 0; toll < TOLL_KINDS; toll++) {
		const struct trial *trial = &bench->trials[toll];

		for (size_t i = 0; is_probed(bench->uprobes, toll) && i < METRIC_SLOTS; i++) {
			if (bench->corrects && uprobes_reads(bench->uprobes, i) &&
			    trial->calls[i].count < FEWEST_SAMPLES)
				return false;
		}
	}
	return true;
}

static bool is_steady(const struct bench *bench)
{
	for (unsigned int toll = 0; toll < TOLL_KINDS; toll++) {
		const struct samples *times = &bench->trials[toll].call_ns;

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

static void run_rounds(struct bench *bench)
{
	__u64 start_ns = clock_now_ns();

	for (int round = 1;; round++) {
		__u64 spent_ns;

		for (unsigned int toll = 0; toll < TOLL_KINDS; toll++) {
			if (is_probed(bench->uprobes, toll))
				try_toll(bench, toll);
		}
		uprobes_take_turns(bench->uprobes);
		spent_ns = clock_now_ns() - start_ns;
		if (round >= FEWEST_SAMPLES && spent_ns >= LONGEST_NS)
			return;
		if ((round >= MOST_ROUNDS || spent_ns >= USUAL_NS || is_steady(bench)) &&
		    has_enough(bench))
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

static void conclude_trial(struct bench *bench, unsigned int toll)
{
	struct tariff *tariff = &bench->uprobes->tariffs[toll];
	struct trial *trial = &bench->trials[toll];

	tariff->toll_ns = conclude(&trial->call_ns).per_run;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct calibration *window = &tariff->windows[i];

		*window = conclude(&trial->windows[i]);
		tariff->tolls[i] = conclude(&trial->calls[i]);
		/* A first instruction is part of its function's cost, whatever its class. */
		if (counts_user_instructions(&bench->uprobes->config->metrics.items[i]))
			window->per_run = fmax(window->per_run - dummy_instructions(toll), 0);
	}
}

/* A call with a probe on its exit pays two tolls, and the function that only returns shows one. */
static void take_off_exits(struct uprobes *uprobes)
{
	const struct tariff *exit = &uprobes->tariffs[INSN_RET];

	for (unsigned int toll = 0; toll < TOLL_FAST; toll++) {
		struct tariff *tariff = &uprobes->tariffs[toll];

		if (tariff == exit)
			continue;
		tariff->toll_ns = fmax(tariff->toll_ns - exit->toll_ns, 0);
		for (size_t i = 0; i < METRIC_SLOTS; i++)
			tariff->tolls[i].per_run -= exit->tolls[i].per_run;
	}
}

static void publish(struct uprobes *uprobes)
{
	struct uprobe_bpf__bss *shared = uprobes->skel->bss;

	for (unsigned int toll = 0; toll < TOLL_KINDS; toll++) {
		const struct tariff *tariff = &uprobes->tariffs[toll];

		for (size_t i = 0; i < METRIC_SLOTS; i++) {
			double cost = fmax(tariff->tolls[i].per_run, 0);

			shared->windows[toll][i] = llround(tariff->windows[i].per_run);
			shared->tolls[toll][i] = llround(ldexp(cost, TOLL_FRACTION_BITS));
		}
	}
}

int uprobes_calibrate(struct uprobes *uprobes)
{
	struct bench bench = { .uprobes = uprobes, .corrects = is_probed(uprobes, DUMMY_CALLER) };
	struct uprobe_bpf__bss *shared = uprobes->skel->bss;
	int err =
		uprobes_attach(uprobes, &uprobes->dummy_stretches, getpid(), &uprobes->idle_links);

	if (err) {
		AUTO_FREE char *why = uprobes_explain(uprobes, err);

		return log_err(err, "cannot probe bpfprof's own file to calibrate: %s", why);
	}
	shared->counting = shared->calibrating = true;
	run_rounds(&bench);
	shared->counting = shared->calibrating = false;
	for (unsigned int toll = 0; toll < TOLL_KINDS; toll++)
		conclude_trial(&bench, toll);
	if (uprobes->measuring)
		take_off_exits(uprobes);
	publish(uprobes);
	return 0;
}
