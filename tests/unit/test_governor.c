// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Replays recorded runs of Redis under the governor. The replay does its actions: a hit delays the
 * recorded work, and the CPU clock moves in ticks, as the kernel's does.
 */
#include "unit.h"

#include <math.h>

#include "method/throttle/throttle.h"

#define MS 1e6
#define TICK_NS (4 * MS)
/* From the timer or the alarm to the step. */
#define DELAY_NS (0.1 * MS)
#define LINK_NS (0.5 * MS)
#define LOOK_NS 30e3
#define LIMIT 0.02
/* The governor is told of hits that cost less than they do. */
#define TRUE_COST 1.2
#define TRIALS 20
#define MAX_FUNCS 128

enum command {
	SET,
	GET
};

struct record {
	double elapsed_us, cpu_us, sets, gets;
};

static const struct record steady[] = {
#include "recorded/redis_steady.inc"
};

static const struct record phases[] = {
#include "recorded/redis_phases.inc"
};

static const struct price price = { .counting_ns = 1200, .measuring_ns = 5000 };

struct func {
	struct throttle throttle;
	enum command command;
	double share; /* its calls for each of that command */
	double truth;
	double seen;
	double hit_ns; /* 0 without probes */
};

struct replay {
	const struct record *records;
	size_t count;
	double position; /* in the records, which repeat */
	struct func funcs[MAX_FUNCS];
	struct throttles units;
	struct governor governor;
	double now_ns, work_ns, hits_ns, overhead_ns;
	double shown_ns; /* the CPU time at the last tick */
	double longest_ns; /* the most that hits have cost between two steps */
	size_t most_units; /* in one burst */
};

static void replay_clear(struct replay *replay)
{
	vec_for(unit, &replay->units)
		throttle_clear(*unit);
	vec_free(&replay->units);
	governor_clear(&replay->governor);
}

#define REPLAY(name, recorded, trial)                                                          \
	AUTO(replay_clear)                                                                     \
	struct replay name = { recorded, ARRAY_SIZE(recorded), 7.0 * (trial),                  \
			       .governor = { { 1, .measures_apart = true, .in_cpu_time = true, \
					       .tick_ns = TICK_NS },                           \
					     .random = { 1, 2, (trial) } } }

static void set_level(struct func *func, struct throttle_level level)
{
	func->throttle.level = level;
	func->hit_ns = level.in_bursts ? 0 : price.counting_ns + price.measuring_ns / level.every;
}

/* Without a name it is one that samples have found. */
static struct func *add_func(struct replay *replay, enum command command, double share, bool named)
{
	struct func *func = &replay->funcs[replay->units.count];

	*func = (struct func){ { "func", &price, .file = replay, .is_optional = !named,
				 .only_bursts = !named },
			       .command = command,
			       .share = share };
	set_level(func, (struct throttle_level){ 1, !named });
	*vec_push(&replay->units) = &func->throttle;
	return func;
}

static double calls_in(const struct record *record, const struct func *func)
{
	return (func->command == SET ? record->sets : record->gets) * func->share;
}

/* To the end of the record, for `ns`, or until the hits have cost `alarm_ns`. */
static void play(struct replay *replay, double ns, double alarm_ns)
{
	const struct record *record = &replay->records[(size_t)replay->position % replay->count];
	struct func *end = replay->funcs + replay->units.count;
	double hits_ns = 0;
	double part, length_ns;

	for (struct func *func = replay->funcs; func < end; func++)
		hits_ns += calls_in(record, func) * func->hit_ns * TRUE_COST;
	length_ns = 1e3 * record->elapsed_us + hits_ns;
	part = fmin(fmin(1 - fmod(replay->position, 1), ns / length_ns),
		    alarm_ns / fmax(hits_ns, 1)) +
	       DELAY_NS / length_ns;
	for (struct func *func = replay->funcs; func < end; func++) {
		double calls = part * calls_in(record, func);

		func->truth += calls;
		func->seen += func->hit_ns ? calls : 0;
		func->throttle.runs = (__u64)func->seen;
		func->throttle.cost_ns += calls * func->hit_ns;
	}
	replay->position += part;
	replay->work_ns += part * 1e3 * record->cpu_us;
	replay->hits_ns += part * hits_ns;
	replay->now_ns += part * length_ns;
	replay->shown_ns = fmax(replay->shown_ns, replay->work_ns + replay->hits_ns -
							  fmod(replay->now_ns, TICK_NS) *
								  (1e3 * record->cpu_us + hits_ns) /
								  length_ns);
}

static void act(struct replay *replay, const struct governor_actions *actions)
{
	const struct burst *burst = &replay->governor.burst;

	for (size_t i = 0; actions->burst != BURST_KEEP && i < burst->units.count; i++) {
		struct func *func = (struct func *)burst->units.items[i];

		assert_true(func->throttle.level.in_bursts);
		func->hit_ns =
			actions->burst == BURST_END
				? 0
				: price.counting_ns + (burst->measures ? price.measuring_ns : 0);
		assert_true(!burst->measures || burst->units.count == 1);
	}
	if (burst->units.count > replay->most_units)
		replay->most_units = burst->units.count;
	vec_for(change, &actions->changes)
		set_level((struct func *)change->unit, change->level);
	replay->overhead_ns += LOOK_NS + LINK_NS * ((double)actions->changes.count +
						    (actions->burst == BURST_BEGIN ||
						     actions->burst == BURST_END));
}

static const struct governor_actions *step(struct replay *replay, bool hurry)
{
	struct governor_input input = { (__u64)replay->now_ns, replay->shown_ns,
					replay->overhead_ns,   LIMIT,
					(__u64)(250 * MS),     .may_attach = true,
					.hurry = hurry };
	const struct governor_actions *actions =
		governor_step(&replay->governor, &replay->units, &input);

	act(replay, actions);
	return actions;
}

/* For so much more of the server's own CPU time. */
static void run(struct replay *replay, double seconds)
{
	double end_ns = replay->work_ns + seconds * 1e9;

	while (replay->work_ns < end_ns) {
		const struct governor_actions *actions = step(replay, false);
		double before_ns = replay->hits_ns;
		double alarm_ns = before_ns + TRUE_COST * actions->alarm_ns;

		while (replay->now_ns < (double)actions->due_ns && replay->hits_ns < alarm_ns)
			play(replay, (double)actions->due_ns - replay->now_ns,
			     alarm_ns - replay->hits_ns);
		replay->longest_ns = fmax(replay->longest_ns, replay->hits_ns - before_ns);
	}
	do
		step(replay, true);
	while (replay->governor.burst.phase != PHASE_WAITING);
}

/* A server that uses under a tenth of a CPU earns as if it used that much. */
static double cost_of(const struct replay *replay)
{
	return (replay->hits_ns + replay->overhead_ns) /
	       (replay->work_ns + replay->governor.credit_ns);
}

struct result {
	const char *unknown;
	double error;
	bool holds;
};

static struct result result_of(struct func *func)
{
	AUTO(series_clear) struct series series = { .run_cnt = func->throttle.runs };
	struct result result;
	double ends[2];

	throttle_weigh(&func->throttle, &series);
	result.unknown = run_estimate_interval(&(struct run_estimate){}, &series.estimate,
					       series.run_cnt, ends);
	result.error = fabs((double)series.run_cnt / func->truth - 1);
	result.holds = ends[0] <= func->truth && func->truth <= ends[1];
	return result;
}

TEST(a_hot_function_is_counted_within_the_budget_and_a_rare_one_stays_on)
{
	int near = 0, held = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		REPLAY(replay, steady, trial);
		struct func *hot = add_func(&replay, SET, 1, true);
		struct func *rare = add_func(&replay, SET, 1e-3, true);
		struct result result;

		run(&replay, 10);
		result = result_of(hot);
		assert_null(result.unknown);
		near += result.error <= 0.1;
		held += result.holds;
		assert_true(rare->seen == rare->truth && hot->seen < hot->truth / 5);
		assert_true(cost_of(&replay) < 1.25 * LIMIT && cost_of(&replay) > LIMIT / 2);
	}
	assert_true(near >= 0.9 * TRIALS && held >= 0.9 * TRIALS);
}

TEST(a_load_that_comes_and_goes_gives_a_wider_interval_that_holds)
{
	int given = 0, held = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		REPLAY(replay, phases, trial);
		struct func *funcs[] = { add_func(&replay, SET, 1, true),
					 add_func(&replay, GET, 1, true) };

		run(&replay, 20);
		for (size_t i = 0; i < ARRAY_SIZE(funcs); i++) {
			struct result result = result_of(funcs[i]);

			given += !result.unknown;
			held += !result.unknown && result.holds;
		}
		assert_true(cost_of(&replay) < 1.25 * LIMIT);
	}
	assert_true(given >= TRIALS && held >= 0.9 * given);
}

TEST(a_function_that_its_probe_dominates_gets_no_count_and_no_pause)
{
	REPLAY(replay, steady, 0);
	struct func *tiny = add_func(&replay, SET, 100, true);

	run(&replay, 10);
	assert_has(result_of(tiny).unknown, "method patch");
	assert_true(cost_of(&replay) < 1.25 * LIMIT && replay.longest_ns < 20 * MS);
}

/* Each is called 0.8 times as often as the one before, from ten times a request on. */
TEST(of_many_functions_the_light_ones_share_bursts_and_get_counts)
{
	int given = 0, near = 0, held = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		REPLAY(replay, steady, trial);

		for (int i = 0; i < 40; i++)
			add_func(&replay, SET, 10 * pow(0.8, i), false);
		run(&replay, 10);
		for (size_t i = 0; i < replay.units.count; i++) {
			struct result result = result_of(&replay.funcs[i]);

			assert_true(replay.funcs[i].throttle.level.in_bursts);
			given += !result.unknown;
			near += !result.unknown && result.error <= 0.1;
			held += !result.unknown && result.holds;
		}
		assert_has(result_of(replay.funcs).unknown, "method patch");
		assert_in_range(replay.most_units, 2, 16);
		assert_true(cost_of(&replay) < 1.25 * LIMIT && replay.longest_ns < 20 * MS);
	}
	assert_true(given >= 3 * TRIALS && near >= 0.9 * given && held >= 0.9 * given);
}

/* As in a real program, nearly all that have self time are called many times for each request. */
TEST(a_light_function_among_many_hot_ones_gets_its_count_in_a_short_run)
{
	int given = 0, held = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		REPLAY(replay, steady, trial);
		struct result result;

		for (int i = 0; i < MAX_FUNCS; i++)
			add_func(&replay, SET, i == 3 ? 0.1 : 1 + i % 10, false);
		run(&replay, 4);
		result = result_of(&replay.funcs[3]);
		given += !result.unknown;
		held += !result.unknown && result.holds;
	}
	assert_true(given > TRIALS / 2 && held >= 0.9 * given);
}

TEST(a_function_that_has_cooled_gets_its_probes_back)
{
	REPLAY(replay, steady, 0);
	struct func *func = add_func(&replay, SET, 1, true);

	run(&replay, 2);
	assert_true(func->throttle.level.in_bursts);
	func->share = 1e-3;
	run(&replay, 3);
	assert_false(func->throttle.level.in_bursts);
}

TEST(a_target_whose_runs_can_be_skipped_keeps_its_probes_while_counting_fits)
{
	REPLAY(replay, steady, 0);
	struct func *func = add_func(&replay, SET, 0.04, true);

	replay.governor.settings.can_skip = true;
	replay.governor.settings.measures_apart = false;
	run(&replay, 10);
	assert_true(func->seen == func->truth && func->throttle.level.every > 1);
	assert_true(cost_of(&replay) < LIMIT);
}

TEST(hits_far_apart_are_charged_as_cold_and_those_in_a_loop_as_warm)
{
	REPLAY(rare, steady, 0);
	REPLAY(dense, steady, 0);
	struct replay *replays[] = { &rare, &dense };
	double factors[2];

	for (int i = 0; i < 2; i++) {
		struct func *func = add_func(replays[i], SET, i ? 100 : 1e-3, true);

		replays[i]->governor.settings.cold_ns = 3100;
		replays[i]->governor.settings.evict_ns = 100e3;
		run(replays[i], 2);
		factors[i] = replays[i]->governor.now.hits_ns / func->throttle.cost_ns;
	}
	/* A call has two hits, which then cost as much again. */
	assert_true(factors[0] > 1.9 && factors[0] <= 2 && factors[1] < 1.1);
}

RUN_TESTS(cmocka_unit_test(a_hot_function_is_counted_within_the_budget_and_a_rare_one_stays_on),
	  cmocka_unit_test(a_load_that_comes_and_goes_gives_a_wider_interval_that_holds),
	  cmocka_unit_test(a_function_that_its_probe_dominates_gets_no_count_and_no_pause),
	  cmocka_unit_test(of_many_functions_the_light_ones_share_bursts_and_get_counts),
	  cmocka_unit_test(a_light_function_among_many_hot_ones_gets_its_count_in_a_short_run),
	  cmocka_unit_test(a_function_that_has_cooled_gets_its_probes_back),
	  cmocka_unit_test(a_target_whose_runs_can_be_skipped_keeps_its_probes_while_counting_fits),
	  cmocka_unit_test(hits_far_apart_are_charged_as_cold_and_those_in_a_loop_as_warm))
