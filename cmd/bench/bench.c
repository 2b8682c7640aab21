// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/bench.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/map_state.h"
#include "bench/samples.h"
#include "host/cpus.h"
#include "method/plan.h"
#include "perf/liveness.h"

#define MIN_BLOCKS 3
#define BLOCKS_IN_LIMIT 64
#define MAX_BLOCK_NS (250 * NS_PER_MS)

static void runner_free(struct runner *runner)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		meter_close(&runner->meters[i]);
	for (size_t i = 0; i < RUNNER_PROGS; i++)
		loaded_clear(&runner->progs[i]);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		free(runner->first_results[i]);
		free(runner->first_outcomes[i]);
	}
	free(runner->readings);
	free(runner->results);
	affinity_set(&runner->allowed);
	free(runner);
}

DEFINE_CLEANUP(struct runner *, runner_free)

static struct runner *runner_new(struct bench_config *config, struct bench *bench)
{
	struct runner *runner = xcalloc(1, sizeof(*runner));

	runner->config = config;
	runner->bench = bench;
	runner->prog_count = config->count + 1;
	runner->call.runnable = config->objects->runnable;
	runner->call.packets = &config->packets;
	runner->call.context = &config->context;
	runner->allowed = affinity_get();
	runner->max_repeat = INT_MAX;
	/* With one order of loads for every run, what favours a side would do so each time. */
	memcpy(runner->random, &(__u64){ clock_now_ns() }, sizeof(runner->random));
	runner->block_ns = MIN(config->limit_ns / BLOCKS_IN_LIMIT, MAX_BLOCK_NS);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		runner->meters[i].fd = -1;
	for (size_t i = 0; i < RUNNER_PROGS; i++)
		runner->progs[i] = LOADED_INIT;
	machine_describe(&bench->machine);
	bench->metrics = config->probe.metrics;
	bench->judges_verdicts = config->view.by[BY_RET];
	bench->threshold = config->threshold;
	bench->is_callee = config->is_callee;
	bench->side_count = config->count;
	for (size_t i = 0; i < config->count; i++)
		bench->sides[i].target = config->objects[i].target;
	return runner;
}

static int verify_progs(struct runner *runner, bool runs)
{
	for (size_t i = 0; i < runner->config->count; i++) {
		struct bench_side *side = &runner->bench->sides[i];
		int err = verified_read(&runner->config->objects[i], runner->config->verified[i],
					runs);
		const struct verified_prog *prog;
		__u64 stack_bytes = 0;

		if (err)
			return err;
		prog = verified_find(runner->config->verified[i], runner->config->objects[i].file,
				     side->target->name);
		vec_for(bytes, &prog->stack_bytes)
			stack_bytes += *bytes;
		exact_of_load(prog->instructions, &side->exact[EXACT_VERIFIED]);
		exact_of_load(stack_bytes, &side->exact[EXACT_STACK]);
		exact_of_load(prog->code_bytes, &side->exact[EXACT_CODE]);
	}
	return 0;
}

/* Among many programs, one that this kernel refuses only leaves a gap. */
static int verify_or_skip(struct runner *runner, bool runs)
{
	struct bench *bench = runner->bench;
	enum log_level level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
	int err = verify_progs(runner, runs);

	log_set_level(level);
	if (!err)
		return 0;
	bench->refused = true;
	for (size_t i = 0; i < bench->metrics.count; i++)
		bench->missing[i] = xstrdup(log_last_error());
	notes_add(&bench->notes, NOTE_NOT_COUNTED, "%s", bench->missing[0]);
	return step_down(&runner->config->probe, "%s is not measured: %s",
			 bench->sides->target->name, bench->missing[0]);
}

static int open_progs(struct runner *runner)
{
	struct bench_config *config = runner->config;

	for (size_t i = 0; i < config->count; i++) {
		int err = loaded_open(&runner->progs[i], &config->objects[i], config->setup, false);

		if (err)
			return err;
	}
	return loaded_open_empty(&runner->progs[config->count], config->objects);
}

/* After `setup`, which would inherit it. */
static int stay_on_one_cpu(struct runner *runner)
{
	runner->cpu = meter_choose_cpu(&runner->config->probe.metrics);
	if (affinity_pin(runner->cpu))
		return 0;
	runner->cpu = -1;
	return step_down(
		&runner->config->probe,
		"cannot stay on one CPU, so expect more noise: %m; allow sched_setaffinity");
}

static char *with_substitute(char *why)
{
	AUTO_FREE char *plain = why;

	return xasprintf("%s; bpf_instructions is exact and needs no PMU", plain);
}

static bool is_timed(const struct metric *metric)
{
	return metric->source != METRIC_RUNS && metric->source != METRIC_EXACT;
}

/* Counts do not see the work inside a helper, so they cannot judge a change of map alone. */
static void compare_maps(struct runner *runner)
{
	struct metric_set *metrics = &runner->config->probe.metrics;
	struct notes *notes = &runner->bench->notes;

	maps_note_changes(&runner->progs[0].maps, &runner->progs[1].maps, notes);
	if (!notes_have(notes, NOTE_MAP_CHANGED) || !metric_set_has(metrics, metric_is_counted) ||
	    metric_set_has(metrics, is_timed))
		return;
	metric_set_ensure(metrics, "time");
	runner->bench->times_only_to_judge = true;
}

static int open_meters(struct runner *runner)
{
	struct bench *bench = runner->bench;
	struct metric_set *metrics = &runner->config->probe.metrics;
	struct metric_plan plan = {}; /* `bench` owns its reasons */
	size_t i;
	int err;

	if (runner->config->compares && metric_set_counts_only(metrics))
		metric_set_ensure(metrics, "time");
	if (bench->side_count > 1)
		compare_maps(runner);
	metrics_put_to_test(metrics, MODE_KERNEL);
	for (i = 0; i < metrics->count; i++) {
		bench->steady[i] = metric_is_steady(metrics->items[i].name, bench->machine.cpu);
		bench->missing[i] = meter_open(&runner->meters[i], &metrics->items[i], MODE_KERNEL,
					       runner->cpu);
		if (bench->missing[i] &&
		    !strncmp(metrics->items[i].name, "instructions", strlen("instructions")))
			bench->missing[i] = with_substitute(bench->missing[i]);
		plan.missing[i] = bench->missing[i];
	}
	err = metric_plan_settle(&plan, &runner->config->probe,
				 runner->config->has_warned ? NULL : "count");
	runner->config->has_warned = true;
	/* The plan may have added `time`. */
	if (i < metrics->count)
		runner->meters[i].metric = &metrics->items[i];
	bench->metrics = *metrics;
	return err;
}

/* The first metric that is being measured, or -1. */
static int first_measured(const struct runner *runner)
{
	for (size_t i = 0; i < runner->bench->metrics.count; i++) {
		if (runner_measures(runner, i))
			return (int)i;
	}
	return -1;
}

static int drop_failed_meters(struct runner *runner)
{
	for (size_t i = 0; i < runner->bench->metrics.count; i++) {
		const char *name = runner->bench->metrics.items[i].name;
		char **why = &runner->bench->missing[i];
		int err;

		if (!runner_measures(runner, i) || !runner->meters[i].failed)
			continue;
		*why = meter_explain();
		if (first_measured(runner) < 0)
			return log_err(-EBUSY, "cannot count %s: %s", name, *why);
		err = step_down(&runner->config->probe, "cannot count %s: %s", name, *why);
		if (err)
			return err;
	}
	return 0;
}

static size_t blocks_done(const struct runner *runner)
{
	return runner->bench->blocks[first_measured(runner)].count;
}

static bool is_tight(const struct runner *runner)
{
	for (size_t i = 0; i < runner->bench->metrics.count; i++) {
		if (runner_measures(runner, i) && !bench_is_tight(runner->bench, i))
			return false;
	}
	return true;
}

static void show_progress(const struct runner *runner, __u64 elapsed_ns)
{
	const struct bench *bench = runner->bench;
	int metric = first_measured(runner);
	bool pair = bench->side_count > 1;
	double half = bench_half_width(bench, metric);

	if (!isnan(half))
		log_status(
			"%.1f s of at most %.1f s: %s %s %.1f +/- %.1f",
			(double)elapsed_ns / NS_PER_S, (double)runner->config->limit_ns / NS_PER_S,
			bench->metrics.items[metric].name, pair ? "differs by" : "per run",
			pair ? bench->sides[1].costs[metric].mean - bench->sides->costs[metric].mean
			     : bench->sides->costs[metric].mean,
			half);
}

static bool wants_samples(const struct runner *runner)
{
	int metric = metric_set_find(&runner->bench->metrics, "time");

	return metric >= 0 && runner_measures(runner, metric) && runner->config->sources[0] &&
	       !runner->config->draws;
}

/* Each block has loads of its own, so the interval covers how much loads differ. */
static int run_blocks(struct runner *runner, struct samples *samples, __u64 start_ns)
{
	__u64 took_ns = 0; /* the latest block, with its loads */
	int err = runner_plan(runner);

	/*
	 * The plan's runs were out of order, and so may have changed maps of which there is no
	 * copy. Nor is there one for a reset that was found necessary only now.
	 */
	if (!err && runner->reset)
		err = runner_reload(runner);
	runner->plan_holds = true;
	/* The first block only warms up, and finds how many passes fill one. */
	err = err ?: runner_block(runner);
	bench_forget(runner->bench);
	runner->bench->is_sampled = !runner->reset && runner->bench->inputs > RUNNER_MAX_INPUTS;
	while (!err) {
		__u64 now = clock_now_ns();
		__u64 elapsed_ns = now - start_ns;

		if (is_tight(runner) || (elapsed_ns + took_ns >= runner->config->limit_ns &&
					 blocks_done(runner) >= MIN_BLOCKS))
			break;
		show_progress(runner, elapsed_ns);
		err = blocks_done(runner) ? runner_reload(runner) : 0;
		err = err ?: runner_block(runner);
		if (!err || err == -EINTR)
			err = drop_failed_meters(runner) ?: err;
		took_ns = clock_now_ns() - now;
		if (!err && blocks_done(runner) == 1)
			err = runner_check_reset(runner);
		if (!err && blocks_done(runner) <= MIN_BLOCKS && wants_samples(runner))
			err = samples_take(samples, runner, MIN_BLOCKS);
		/* Neither of those is part of the limit. */
		start_ns += clock_now_ns() - now - took_ns;
	}
	return err;
}

static int measure(struct runner *runner)
{
	AUTO(samples_clear) struct samples samples = {};
	int err = runner_choose_reset(runner);
	__u64 start_ns = clock_now_ns();

	if (err)
		return err;
	for (size_t i = 0; runner->call.runnable->input == INPUT_XDP && i < runner->prog_count; i++)
		runner->fresh = runner->fresh || !loaded_allow_repeats(&runner->progs[i]);
	runner->plan_holds = true;
	do
		err = run_blocks(runner, &samples, start_ns);
	while (err == -EAGAIN && !runner->plan_holds);
	samples_settle(&samples, runner);
	return err == -EINTR && blocks_done(runner) > 1 ? 0 : err;
}

/* A hardware counter that has read 0 throughout has measured nothing. */
static int drop_idle_meters(struct runner *runner)
{
	struct bench *bench = runner->bench;
	int err = 0;

	for (size_t i = 0; !err && i < bench->metrics.count; i++) {
		struct metric *metric = &bench->metrics.items[i];

		metric->unproven &= !runner->meters[i].counted;
		if (!runner_measures(runner, i) || !metric->unproven)
			continue;
		metric->dead = true;
		bench->missing[i] = xstrdup(COUNTER_UNPROVEN);
		err = step_down(&runner->config->probe, "cannot count %s: %s", metric->name,
				bench->missing[i]);
	}
	return err;
}

static int run_progs(struct runner *runner)
{
	struct bench *bench = runner->bench;
	int err = open_progs(runner) ?: stay_on_one_cpu(runner) ?: open_meters(runner);
	__u64 start_ns = clock_now_ns();

	if (err)
		return err;
	runner->fresh = !runner->call.runnable->repeats;
	for (size_t side = 0; side < bench->side_count; side++) {
		if (first_measured(runner) >= 0 && !runner->config->warm)
			maps_save(&runner->progs[side].maps);
	}
	err = runner_first_pass(runner);
	for (size_t side = 0; !err && side < bench->side_count && runner->first_outcomes[side];
	     side++)
		err = runner_count(runner, side);
	if (!err && first_measured(runner) >= 0)
		err = measure(runner) ?: drop_idle_meters(runner);
	bench->elapsed_ns = clock_now_ns() - start_ns;
	log_status_clear();
	if (err == -EINTR)
		return log_err(err, "a signal came before anything was measured");
	return err;
}

int bench_measure(struct bench_config *config, struct bench *bench)
{
	AUTO(runner_freep) struct runner *runner = runner_new(config, bench);
	const struct metric_set *metrics = &config->probe.metrics;
	bool runnable = runner->call.runnable != NULL;
	bool runs = runnable && !config->is_callee &&
		    (config->needs_verdicts || metric_set_has(metrics, metric_needs_runs));
	int err = 0;

	for (size_t i = 0; runs && i < config->count; i++)
		err = err ?: object_file_check_kfuncs(config->objects[i].file);
	if (metric_set_has(metrics, metric_is_from_load) ||
	    (runs && (config->is_one_of_many || runner->call.runnable->runs_as ||
		      metric_set_has(metrics, metric_is_counted))))
		err = err ?: (config->is_one_of_many ? verify_or_skip : verify_progs)(runner, runs);
	if (err || bench->refused)
		return err;
	if (runs)
		return run_progs(runner);
	for (size_t i = 0; !runnable && i < metrics->count; i++) {
		if (metric_needs_runs(&metrics->items[i]))
			bench->missing[i] = xasprintf("the kernel cannot test-run this %s program",
						      config->objects->target->type);
	}
	return 0;
}

void bench_config_clear(struct bench_config *config)
{
	for (size_t i = 0; i < BENCH_SIDES; i++)
		object_clear(&config->objects[i]);
	packets_clear(&config->packets);
	context_clear(&config->context);
}
