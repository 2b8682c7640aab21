// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/runner.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/rig.h"

#define FEWEST_BLOCKS 3
#define BLOCKS_IN_LIMIT 64
#define LONGEST_BLOCK_NS (250 * NS_PER_MS)

static void rig_free(struct rig *rig)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		meter_close(&rig->meters[i]);
	for (size_t i = 0; i < RIG_SUBJECTS; i++)
		subject_clear(&rig->subjects[i]);
	for (size_t i = 0; i < BENCH_SIDES; i++)
		free(rig->first_results[i]);
	free(rig);
}

DEFINE_CLEANUP(struct rig *, rig_free)

static struct rig *rig_new(struct test_run_config *config, struct bench *bench)
{
	struct rig *rig = xcalloc(1, sizeof(*rig));

	rig->config = config;
	rig->bench = bench;
	rig->subject_count = config->count + 1;
	rig->call.runnable = config->objects->runnable;
	rig->call.packets = &config->packets;
	rig->call.context = &config->context;
	rig->fresh = !rig->call.runnable->repeats;
	rig->block_ns = MIN(config->limit_ns / BLOCKS_IN_LIMIT, LONGEST_BLOCK_NS);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		rig->meters[i].fd = -1;
	for (size_t i = 0; i < RIG_SUBJECTS; i++)
		rig->subjects[i] = SUBJECT_INIT;
	bench->metrics = config->probe.metrics;
	bench->side_count = config->count;
	for (size_t i = 0; i < config->count; i++)
		bench->sides[i].target = config->objects[i].target;
	return rig;
}

static int open_subjects(struct rig *rig)
{
	struct test_run_config *config = rig->config;

	for (size_t i = 0; i < config->count; i++) {
		int err = subject_open(&rig->subjects[i], &config->objects[i], config->setup);

		if (err)
			return err;
	}
	return subject_open_empty(&rig->subjects[config->count], config->objects);
}

/* After `setup`, which would inherit it. */
static int stay_on_this_cpu(const struct rig *rig)
{
	int cpu = MAX(sched_getcpu(), 0);
	size_t size = CPU_ALLOC_SIZE(cpu + 1);
	AUTO_FREE cpu_set_t *set = xcalloc(1, size);

	CPU_SET_S(cpu, size, set);
	if (sched_setaffinity(0, size, set))
		return probe_step_down(
			&rig->config->probe,
			"cannot stay on one CPU, so expect more noise: %m; allow sched_setaffinity");
	return 0;
}

static int open_meters(struct rig *rig)
{
	struct bench *bench = rig->bench;
	struct metric_set *metrics = &bench->metrics;
	const char *told = "";

	if (bench->side_count > 1 && metric_set_counts_only(metrics))
		metric_set_ensure(metrics, "time");
	for (size_t i = 0; i < metrics->count; i++) {
		int err = 0;

		bench->missing[i] = meter_open(&rig->meters[i], &metrics->items[i]);
		if (!bench->missing[i] || metrics->defaulted)
			continue;
		if (strcmp(told, bench->missing[i]) != 0)
			err = probe_step_down(&rig->config->probe, "cannot count %s: %s",
					      metrics->items[i].name, bench->missing[i]);
		if (err)
			return err;
		told = bench->missing[i];
		metric_set_ensure(metrics, "time");
	}
	return 0;
}

/* The first metric that is being measured, or -1. */
static int first_measured(const struct rig *rig)
{
	for (size_t i = 0; i < rig->bench->metrics.count; i++) {
		if (rig_measures(rig, i))
			return (int)i;
	}
	return -1;
}

static int drop_failed_meters(struct rig *rig)
{
	for (size_t i = 0; i < rig->bench->metrics.count; i++) {
		const char *name = rig->bench->metrics.items[i].name;
		char **why = &rig->bench->missing[i];
		int err;

		if (!rig_measures(rig, i) || !rig->meters[i].failed)
			continue;
		*why = meter_explain();
		if (first_measured(rig) < 0)
			return log_err(-EBUSY, "cannot count %s: %s", name, *why);
		err = probe_step_down(&rig->config->probe, "cannot count %s: %s", name, *why);
		if (err)
			return err;
	}
	return 0;
}

static size_t blocks_done(const struct rig *rig)
{
	return rig->bench->baselines[first_measured(rig)].count;
}

static bool is_tight(const struct rig *rig)
{
	for (size_t i = 0; i < rig->bench->metrics.count; i++) {
		if (rig_measures(rig, i) && !bench_is_tight(rig->bench, i))
			return false;
	}
	return true;
}

static void show_progress(const struct rig *rig, __u64 elapsed_ns)
{
	const struct bench *bench = rig->bench;
	int metric = first_measured(rig);
	bool pair = bench->side_count > 1;
	double half = bench_half_width(bench, metric);

	if (!isnan(half))
		log_status("%.1f s of at most %.1f s: %s %s %.1f +/- %.1f",
			   (double)elapsed_ns / NS_PER_S, (double)rig->config->limit_ns / NS_PER_S,
			   bench->metrics.items[metric].name, pair ? "differs by" : "per run",
			   pair ? bench->differences[metric].mean
				: bench->sides->costs[metric].mean,
			   half);
}

/*
 * Where its code lands in memory changes a program's speed by more than many a regression does, and
 * would never show as noise. A new copy for each block makes it noise, which the interval covers.
 */
static void renew_subjects(struct rig *rig)
{
	size_t count = rig->bench->side_count;
	size_t first = (size_t)nrand48(rig->random) % count;

	for (size_t i = 0; i < count; i++)
		subject_renew(&rig->subjects[(first + i) % count]);
}

static int run_blocks(struct rig *rig, __u64 start_ns)
{
	__u64 loading_ns = 0;
	/* The first block only warms up, and finds how many passes fill one. */
	int err = rig_plan(rig) ?: rig_block(rig);

	bench_forget(rig->bench);
	while (!err) {
		__u64 now = clock_now_ns();
		__u64 elapsed_ns = now - start_ns;

		if (is_tight(rig) ||
		    (elapsed_ns >= rig->config->limit_ns && blocks_done(rig) >= FEWEST_BLOCKS))
			break;
		show_progress(rig, elapsed_ns);
		if (loading_ns < elapsed_ns / 2) {
			renew_subjects(rig);
			loading_ns += clock_now_ns() - now;
		}
		err = rig_block(rig);
		if (!err || err == -EINTR)
			err = drop_failed_meters(rig) ?: err;
	}
	return err;
}

static int measure(struct rig *rig, __u64 start_ns)
{
	int err;

	for (size_t i = 0; rig->call.runnable->input == INPUT_XDP && i < rig->subject_count; i++)
		rig->fresh = rig->fresh || !subject_allow_repeats(&rig->subjects[i]);
	err = run_blocks(rig, start_ns);
	if (err == -EAGAIN && rig->fresh)
		err = run_blocks(rig, start_ns);
	return err == -EINTR && blocks_done(rig) > 1 ? 0 : err;
}

int test_run_measure(struct test_run_config *config, struct bench *bench)
{
	AUTO(rig_freep) struct rig *rig = rig_new(config, bench);
	int err = open_subjects(rig) ?: stay_on_this_cpu(rig) ?: open_meters(rig);
	__u64 start_ns = clock_now_ns();

	if (err)
		return err;
	err = rig_first_pass(rig);
	if (!err && first_measured(rig) >= 0)
		err = measure(rig, clock_now_ns());
	bench->elapsed_ns = clock_now_ns() - start_ns;
	log_status_clear();
	if (err == -EINTR)
		return log_err(err, "a signal came before anything was measured");
	return err;
}
