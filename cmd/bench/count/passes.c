// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Counts a program's instructions for each input. Every pass takes the inputs once, in order, on a
 * new instance whose maps are as `setup` leaves them. So it does just what the plain first pass
 * did, which is checked. A second pass shows whether the counts depend on anything else.
 */
#include <errno.h>

#include "bench/count/code.h"
#include "bench/count/stacks.h"
#include "bench/map_state.h"
#include "bench/state.h"
#include "host/signals.h"

#define PASSES 2
#define MAX_PARTS 64

struct passes {
	struct runner *runner;
	size_t side;
	struct counted counted;
	__u64 (*costs)[PASSES][COUNTED_METRICS]; /* by input */
	__s32 *results; /* by input, in the first pass */
	__u64 outcomes[PASSES]; /* of all inputs together */
	bool unlike_plain;
	bool refused; /* the kernel would not load the counters */
};

/* Under `warm`, a pass that is not counted comes first. */
static int run_inputs(struct passes *self, size_t pass, const struct loaded_prog *prog)
{
	struct runner *runner = self->runner;
	size_t inputs = runner->bench->inputs;
	size_t uncounted = runner->config->warm ? inputs : 0;

	for (size_t run = 0; run < uncounted + inputs; run++) {
		size_t input = run < inputs ? run : run - inputs;
		int err = runner_run_once(runner, input, prog);

		if (err)
			return err == -EINTR ? err : call_explain(&runner->call, err);
		if (run < inputs) {
			__u64 outcome = call_outcome(&runner->call);

			self->outcomes[pass] += outcome * (2 * input + 1);
			self->unlike_plain |= outcome != runner->first_outcomes[self->side][input];
		}
		if (run < uncounted)
			counted_take(&self->counted, false, (__u64[COUNTED_METRICS]){});
		else
			counted_take(&self->counted, !pass, self->costs[input][pass]);
		if (!pass)
			self->results[input] = call_result(&runner->call);
	}
	return 0;
}

static int load_part(struct passes *self, struct rewrite_part part, struct object *object,
		     struct loaded_prog *prog)
{
	int err = loaded_enter(prog, object);

	if (err)
		return err;
	err = counted_load(&self->counted, part, object);
	self->refused = err != 0;
	err = err ?: runner_set_up_again(self->runner, prog) ?: counted_check_callees(object);
	/* `setup` may have run the program. */
	if (!err)
		counted_take(&self->counted, false, (__u64[COUNTED_METRICS]){});
	return err;
}

static int run_part(struct passes *self, size_t pass, struct rewrite_part part)
{
	AUTO(object_clear) struct object object = object_like(self->counted.plain);
	AUTO(loaded_clear) struct loaded_prog prog = LOADED_INIT;

	return load_part(self, part, &object, &prog) ?: run_inputs(self, pass, &prog);
}

static int run_passes(struct passes *self, __u32 parts)
{
	int err = 0;

	memset(self->costs, 0, self->runner->bench->inputs * sizeof(*self->costs));
	memset(self->outcomes, 0, sizeof(self->outcomes));
	self->unlike_plain = false;
	counted_forget(&self->counted);
	for (size_t i = 0; !err && i < PASSES * parts; i++)
		err = run_part(self, i / parts,
			       (struct rewrite_part){ i % parts, parts, parts == 1 });
	return err;
}

/* The counters add to the verifier's work, and to the length of jumps. */
static int run_in_min_parts(struct passes *self, __u32 *parts)
{
	int err;

	for (*parts = 1; (err = run_passes(self, *parts)) && self->refused; *parts *= 2) {
		AUTO_FREE char *why = xstrdup(log_last_error());

		log_debug("%u parts are too few", *parts);
		if (signals_stop_pending())
			return -EINTR;
		if (*parts == MAX_PARTS)
			return log_err(err, "it cannot take even 1 in %d of its counters: %s",
				       MAX_PARTS, why);
	}
	return err;
}

static int check_steady(struct passes *self, __u32 parts)
{
	struct bench *bench = self->runner->bench;
	struct notes *notes = &bench->sides[self->side].count_notes;
	bool chance = counted_met_chance(&self->counted);
	size_t differing = 0;

	for (size_t input = 0; input < bench->inputs; input++)
		differing += memcmp(self->costs[input][0], self->costs[input][1],
				    sizeof(self->costs[input][0])) != 0;
	if (differing && parts > 1)
		return log_err(
			-EAGAIN,
			"it is so large that it must be counted in parts, and these do not add up, since its runs vary; make it independent of the clock and of random numbers");
	if (self->unlike_plain && !chance && self->outcomes[0] == self->outcomes[1])
		return log_err(
			-EILSEQ,
			"with counters it gives other verdicts or packets than without; make sure that 'setup' does the same each time");
	if (differing)
		notes_add(
			notes, NOTE_MAY_VARY,
			"a second pass gave other counts for %zu of %zu inputs, as when a program reads the clock or random numbers",
			differing, bench->inputs);
	else if (chance)
		notes_add(
			notes, NOTE_MAY_VARY,
			"it reads the clock or random numbers, so its counts may vary, although two passes gave the same");
	return 0;
}

static void sum_up(const struct passes *self, enum exact_metric metric)
{
	struct bench *bench = self->runner->bench;
	const struct bench_config *config = self->runner->config;
	const struct object_source *sources = config->sources[self->side];
	struct exact_reading *reading = &bench->sides[self->side].exact[metric];
	AUTO_FREE struct counted_run *runs = xcalloc(bench->inputs, sizeof(*runs));

	for (size_t i = 0; i < bench->inputs; i++)
		runs[i] = (struct counted_run){
			self->results[i], { self->costs[i][0][metric], self->costs[i][1][metric] }
		};
	exact_of_runs(runs, bench->inputs, BENCH_MAX_RETURNS, reading);
	if (!sources)
		return;
	reading->where.runs = (double)bench->inputs;
	code_add(&self->counted, &self->runner->progs[self->side].maps, config->names, metric,
		 &reading->where);
	for (size_t i = 0; i < CODE_KINDS; i++)
		reading->where.code[i].has_exact_counts = !reading->cost.half_width;
	vec_for(prog, &self->counted.progs) {
		const struct object_source *source = &sources[prog->part->file->index];

		if (config->draws || config->view.places[PLACE_FUNC] ||
		    config->view.places[PLACE_LINE])
			object_source_add_notes(source, config->view.places[PLACE_LINE],
						&bench->sides[self->side].count_notes);
		stacks_add(prog, source, metric, &reading->where.stacks);
	}
}

static int count(struct passes *self)
{
	struct runner *runner = self->runner;
	__u32 parts = 1;
	int err = counted_plan(&self->counted, &runner->config->objects[self->side],
			       runner->config->verified[self->side]);

	err = err ?: run_in_min_parts(self, &parts) ?: check_steady(self, parts);
	for (enum exact_metric metric = 0; !err && metric < COUNTED_METRICS; metric++)
		sum_up(self, metric);
	return err;
}

int runner_count(struct runner *runner, size_t side)
{
	struct bench_side *found = &runner->bench->sides[side];
	struct passes passes = { .runner = runner, .side = side };
	/* A failure may only lead to another try, or to a gap in the results. */
	enum log_level level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
	int err;

	passes.costs = xcalloc(runner->bench->inputs, sizeof(*passes.costs));
	passes.results = xcalloc(runner->bench->inputs, sizeof(*passes.results));
	err = count(&passes);
	log_set_level(level);
	counted_clear(&passes.counted);
	free(passes.costs);
	free(passes.results);
	if (!err || err == -EINTR)
		return err;
	found->count_error = xstrdup(log_last_error());
	if (!runner->config->is_one_of_many)
		return log_err(err, "cannot count the instructions of %s in %s: %s",
			       found->target->name, found->target->binary, found->count_error);
	return step_down(&runner->config->probe, "cannot count the instructions of %s in %s: %s",
			 found->target->name, found->target->binary, found->count_error);
}

/* Runs an input, for a hash of its counts. */
static int run_for_path(struct passes *self, const struct loaded_prog *prog, size_t input,
			__u64 *path)
{
	__u64 costs[COUNTED_METRICS] = {};
	int err = runner_run_once(self->runner, input, prog);

	counted_take(&self->counted, true, costs);
	*path = 0;
	for (size_t i = 0; i < COUNTED_METRICS; i++)
		*path = *path * 1000003 + costs[i];
	return err;
}

/*
 * 1 if an input takes another path than in `paths`. Without a reset, the timed runs repeat each
 * input and keep to no order; `shuffled` stands for that with each input twice, from last to first.
 */
static int pass_differs(struct passes *self, const struct loaded_prog *prog, const __u64 *paths,
			bool shuffled)
{
	size_t runs = self->runner->bench->inputs * (shuffled ? 2 : 1);
	bool differs = false;

	for (size_t run = 0; run < runs; run++) {
		size_t input = shuffled ? (runs - 1 - run) / 2 : run;
		__u64 path;
		int err = run_for_path(self, prog, input, &path);

		if (err)
			return err;
		differs |= path != paths[input];
	}
	return differs;
}

/*
 * A few inputs are run many times, as the kernel's repeat would: a path may change late. The timed
 * runs are far more, so `is_late` takes the maps as they have left them.
 */
static int try_resets(struct passes *self, bool is_late, enum reset *reset)
{
	AUTO(object_clear) struct object object = object_like(self->counted.plain);
	AUTO(loaded_clear) struct loaded_prog prog = LOADED_INIT;
	size_t inputs = self->runner->bench->inputs;
	AUTO_FREE __u64 *paths = xcalloc(inputs, sizeof(*paths));
	int ret = load_part(self, (struct rewrite_part){ 0, 1, true }, &object, &prog);

	for (size_t input = 0; !ret && self->runner->config->warm && input < inputs; input++)
		ret = run_for_path(self, &prog, input, &paths[input]);
	if (ret)
		return ret;
	if (!is_late)
		maps_save(&prog.maps);
	for (size_t input = 0; !ret && input < inputs; input++)
		ret = run_for_path(self, &prog, input, &paths[input]);
	if (!ret && is_late)
		ret = maps_copy_changed(&self->runner->progs[self->side].maps, &prog.maps);
	for (size_t runs = 0; !ret && runs < RUNNER_MAX_INPUTS; runs += inputs)
		ret = pass_differs(self, &prog, paths, false);
	*reset = RESET_MAPS;
	if (is_late) {
		*reset = ret ? RESET_MAPS : RESET_NONE;
	} else if (!ret) {
		ret = inputs > 1 ? pass_differs(self, &prog, paths, true) : 0;
		/* Flows that end before they begin stay in their table, whatever the paths. */
		*reset = ret || maps_compare(&prog.maps) == MAPS_KEYS_CHANGED ? RESET_ORDER
									      : RESET_NONE;
	} else if (ret > 0 && prog.maps.has_unsaved) {
		ret = maps_restore(&prog.maps) ?: pass_differs(self, &prog, paths, false);
		*reset = ret ? RESET_LOAD : RESET_MAPS;
	}
	return ret < 0 ? ret : 0;
}

int runner_try_resets(struct runner *runner, size_t side, bool is_late, enum reset *reset)
{
	const struct object *plain = &runner->config->objects[side];
	struct verified *verified = runner->config->verified[side];
	struct passes passes = { .runner = runner, .side = side };
	enum log_level level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
	int err = verified_read(plain, verified, true)
			  ?: counted_plan(&passes.counted, plain, verified);

	err = err ?: try_resets(&passes, is_late, reset);
	log_set_level(level);
	counted_clear(&passes.counted);
	return err;
}
