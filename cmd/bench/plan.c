// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What is learnt about the programs before they are measured. */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/netns.h"
#include "host/signals.h"
#include "bench/state.h"

/* Most rounds of this length meet no timer tick and no other task. */
#define ROUND_NS 250e3
#define PASS_NS 50e6
#define MIN_CALL_NS 4e3
#define PROGRESS_INPUTS 1024
#define TRIAL_INPUTS 16
#define TRIAL_REPEAT 9
#define TRIALS 3

bool runner_needs_fresh(struct runner *runner, size_t side, size_t input)
{
	struct notes *notes = &runner->bench->sides[side].notes;

	if (call_changed_input(&runner->call))
		notes_add(
			notes, NOTE_REWRITES_PACKET,
			"the program changes the packet or its context, so each run got fresh input");
	else if (call_result(&runner->call) != runner->first_results[side][input])
		notes_add(
			notes, NOTE_VERDICT_VARIES,
			"one input gets different verdicts over time, so each run was made alone");
	else
		return false;
	runner->fresh = true;
	return true;
}

/* `setup` would inherit the one CPU. The runs need it, for maps with a value for each. */
int runner_set_up_again(struct runner *runner, struct loaded_prog *prog)
{
	const char *setup = runner->config->setup;
	int err;

	if (setup)
		affinity_set(&runner->allowed);
	err = loaded_set_up(prog, setup, true);
	if (setup && runner->cpu >= 0)
		affinity_pin(runner->cpu);
	return err;
}

int runner_run_once(struct runner *runner, size_t input, const struct loaded_prog *prog)
{
	maps_drain(&prog->maps);
	if (input % PROGRESS_INPUTS == PROGRESS_INPUTS - 1) {
		if (signals_stop_pending())
			return -EINTR;
		log_status("packet %zu of %zu", input + 1, runner->bench->inputs);
	}
	call_prepare(&runner->call, input, 1, true);
	return call_run(&runner->call, prog->prog_fd);
}

/*
 * The first side's pass finds the packets that the kernel refuses, which never reach the program.
 */
static int pass_of_side(struct runner *runner, size_t side)
{
	struct packets *packets = &runner->config->packets;
	struct bench *bench = runner->bench;
	size_t kept = 0;
	int err = 0;

	runner->first_results[side] = xcalloc(bench->inputs, sizeof(__s32));
	if (metric_set_has(&bench->metrics, metric_is_counted))
		runner->first_outcomes[side] = xcalloc(bench->inputs, sizeof(__u64));
	for (size_t input = 0; input < bench->inputs; input++) {
		struct bench_share *share;

		err = runner_run_once(runner, input, &runner->progs[side]);
		if (err == -EINTR)
			return err;
		if (err == -EINVAL && !side && bench->has_packets)
			continue;
		if (err)
			return call_explain(&runner->call, err);
		if (bench->has_packets)
			packets->list.items[kept] = packets->list.items[input];
		runner->first_results[side][kept] = call_result(&runner->call);
		if (runner->first_outcomes[side])
			runner->first_outcomes[side][kept] = call_outcome(&runner->call);
		runner_needs_fresh(runner, side, kept++);
		share = bench_share_of(&bench->sides[side], call_result(&runner->call));
		if (share)
			share->inputs++;
	}
	if (!kept)
		return call_explain(&runner->call, err);
	packets->skipped += bench->inputs - kept;
	packets->list.count -= bench->inputs - kept;
	bench->inputs = kept;
	return 0;
}

static void compare_results(struct runner *runner)
{
	size_t differing = 0;

	for (size_t input = 0; input < runner->bench->inputs; input++)
		differing += runner->first_results[0][input] != runner->first_results[1][input];
	if (differing)
		notes_add(&runner->bench->notes, NOTE_VERDICTS_DIFFER,
			  "the two programs return different values for %zu of %zu inputs",
			  differing, runner->bench->inputs);
}

int runner_first_pass(struct runner *runner)
{
	struct bench *bench = runner->bench;

	bench->has_packets = runner->call.runnable->input != INPUT_CONTEXT;
	bench->inputs = bench->has_packets ? runner->config->packets.list.count : 1;
	for (size_t side = 0; side < bench->side_count; side++) {
		int err = netns_enter(runner->progs[side].netns_fd) ?: pass_of_side(runner, side);

		if (err)
			return err;
	}
	if (bench->side_count > 1)
		compare_results(runner);
	packets_add_notes(&runner->config->packets, &bench->notes);
	return 0;
}

struct backoff {
	double call_ns; /* with the trial's repeat count */
	double run_ns;
};

/* The mean over some inputs of the fastest of a few calls. */
static int try_backoff(struct runner *runner, size_t side, __u32 repeat, struct backoff *backoff)
{
	size_t count = MIN(runner->bench->inputs, TRIAL_INPUTS);
	int err = netns_enter(runner->progs[side].netns_fd);

	for (size_t i = 0; !err && i < count; i++) {
		struct backoff best = { INFINITY, INFINITY };

		for (int trial = 0; trial < TRIALS; trial++) {
			__u64 start;

			call_prepare(&runner->call, i * runner->bench->inputs / count, repeat,
				     false);
			maps_drain(&runner->progs[side].maps);
			start = clock_now_ns();
			err = call_run(&runner->call, runner->progs[side].prog_fd);
			if (err)
				return call_explain(&runner->call, err);
			best.call_ns = fmin(best.call_ns, (double)(clock_now_ns() - start));
			best.run_ns = fmin(best.run_ns, runner->call.options.duration);
		}
		backoff->call_ns += best.call_ns / (double)count;
		backoff->run_ns += best.run_ns / (double)count;
	}
	maps_drain(&runner->progs[side].maps);
	return err;
}

int runner_plan(struct runner *runner)
{
	__u32 tried = runner->fresh ? 1 : MIN(TRIAL_REPEAT, runner->max_repeat | 1);
	struct backoff slowest = { 1, 1 };
	size_t calls_in_pass = 0;
	double call_ns;

	for (size_t side = 0; side < runner->bench->side_count; side++) {
		struct backoff backoff = {};
		int err = try_backoff(runner, side, tried, &backoff);

		if (err)
			return err;
		slowest.call_ns = fmax(slowest.call_ns, backoff.call_ns);
		slowest.run_ns = fmax(slowest.run_ns, backoff.run_ns);
	}
	for (size_t metric = 0; metric < runner->bench->metrics.count; metric++) {
		if (runner_measures(runner, metric))
			calls_in_pass += RUNNER_ROUNDS * runner->prog_count *
					 MIN(runner->bench->inputs, RUNNER_MAX_INPUTS);
	}
	call_ns = fmin(fmax(PASS_NS / (double)calls_in_pass, MIN_CALL_NS), ROUND_NS);
	/* An odd count, so that a change which undoes itself still shows. */
	runner->repeat =
		runner->fresh ? 1 : (__u32)fmin(call_ns / slowest.run_ns, runner->max_repeat) | 1;
	call_ns = slowest.call_ns + ((double)runner->repeat - tried) * slowest.run_ns;
	runner->round_calls = (size_t)fmin(fmax(ROUND_NS / fmax(call_ns, 1), 1), RUNNER_MAX_CALLS);
	runner->passes = 0;
	log_debug("a round has up to %zu calls of %u runs", runner->round_calls, runner->repeat);
	return 0;
}
