// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/arrivals.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/signals.h"
#include "target/prog/prog.h"

#define MOST_PROGRAMS 8192
/* Program arrays can be large, so reading them gets at most one part in ARRAYS_DUTY of the time. */
#define ARRAYS_PERIOD_NS (3 * NS_PER_S)
#define ARRAYS_DUTY 1000

/* A program that cannot be measured is kept too, so that it is reported and not tried again. */
static int add_programs(struct arrivals *arrivals, struct prog_survey *survey,
			const struct prog_ids *ids)
{
	VEC(struct target *) added = {};
	int err = 0;
	int refused;

	for (size_t i = 0; (!err || err == -ENOENT) && i < ids->count && !signals_stop_pending();
	     i++) {
		struct followed followed = {};

		err = prog_add_target(survey, ids->items[i], &followed.targets);
		if (err)
			continue;
		/* A counter that appears with its first runs already in it hides them from rate().
		 */
		followed.targets.items[0]->named = true;
		*vec_push(&added) = followed.targets.items[0];
		*vec_push(&arrivals->progs) = followed;
	}
	arrivals->count += added.count;
	refused = method_set_add(arrivals->methods, added.items, added.count);
	vec_free(&added);
	if (refused && arrivals->args->strict)
		return refused;
	return err == -ENOENT ? 0 : err;
}

/* Marks those that no longer match, and lists the others. */
static void note_departures(struct arrivals *arrivals, const struct prog_ids *matching,
			    struct prog_ids *staying)
{
	vec_for(prog, &arrivals->progs) {
		__u32 id = prog->targets.items[0]->id;

		if (prog->presence == PRESENT && prog_ids_have(matching, id))
			*vec_push(staying) = id;
		else if (prog->presence == PRESENT)
			prog->presence = LEAVING;
	}
	prog_ids_sort(staying);
	arrivals->count = staying->count;
}

/* A loader fills its arrays after the load, so the first look at a program may come too early. */
static void note_tail_call_targets(struct arrivals *arrivals, struct prog_survey *survey)
{
	__u64 cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	__u64 now_ns = clock_now_ns();

	if (now_ns < arrivals->arrays_due_ns)
		return;
	vec_for(prog, &arrivals->progs) {
		struct target *target = prog->targets.items[0];

		if (!notes_have(&target->notes, NOTE_TAIL_CALL_TARGET) &&
		    prog_survey_in_array(survey, target->id))
			notes_add(
				&target->notes, NOTE_TAIL_CALL_TARGET,
				"it was put in a program array; runs entered by tail call are billed to the caller");
	}
	cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	arrivals->arrays_due_ns = now_ns + MAX(ARRAYS_PERIOD_NS, ARRAYS_DUTY * cpu_ns);
}

static int report_refused(struct arrivals *arrivals, struct prog_survey *survey)
{
	AUTO_FREE char *text = prog_survey_describe_refused(survey);
	size_t before = arrivals->refused;

	arrivals->refused = prog_survey_refused(survey)->count;
	return arrivals->refused > before ? step_down(arrivals->methods->config, "%s", text) : 0;
}

int arrivals_update(struct arrivals *arrivals)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_ids_clear) struct prog_ids matching = {};
	AUTO(prog_ids_clear) struct prog_ids staying = {};
	AUTO(prog_ids_clear) struct prog_ids fresh = {};
	int err = prog_matching_ids(survey, arrivals->args, &matching)
			  ?: report_refused(arrivals, survey);

	if (err)
		return err;
	note_departures(arrivals, &matching, &staying);
	note_tail_call_targets(arrivals, survey);
	vec_for(id, &matching) {
		if (!prog_ids_have(&staying, *id) && staying.count + fresh.count < MOST_PROGRAMS)
			*vec_push(&fresh) = *id;
	}
	arrivals->skipped = matching.count - staying.count - fresh.count;
	return add_programs(arrivals, survey, &fresh);
}

void arrivals_advance(struct arrivals *arrivals)
{
	size_t kept = 0;

	vec_for(prog, &arrivals->progs) {
		if (prog->presence == LEFT) {
			targets_clear(&prog->targets);
			continue;
		}
		if (prog->presence == LEAVING) {
			method_set_remove(arrivals->methods, prog->targets.items[0]);
			prog->presence = LEFT;
		}
		arrivals->progs.items[kept++] = *prog;
	}
	arrivals->progs.count = kept;
}

/*
 * Now, since there may be no program yet to find a failure with. Statistics must also be on before
 * a program is loaded, for its first runs to count.
 */
static int open_method(struct method_set *methods)
{
	enum method_id id = methods->config->method;
	AUTO_FREE char *why = id == METHOD_FENTRY ? method_named(id)->try_machine() : NULL;
	struct method *method;

	if (why)
		return log_err(-EOPNOTSUPP, "cannot use method fentry: %s", why);
	return id == METHOD_STATS ? method_set_open(methods, method_named(id), &method) : 0;
}

/* A name or a pin may come later; an id does not come back. */
static int check_matches(const struct arrivals *arrivals)
{
	if (arrivals->count || !arrivals->args->progs.count)
		return 0;
	vec_for(selector, &arrivals->args->progs) {
		if (selector->kind == SELECT_ID)
			return log_err(
				-ENOENT,
				"no loaded program has the id %s and fits the selectors; see 'bpfprof prog list'",
				selector->text);
	}
	log_warn("no loaded program matches yet; waiting for one");
	return 0;
}

int arrivals_begin(struct arrivals *arrivals)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_ids_clear) struct prog_ids ids = {};
	/* This finds a wrong selector or a lack of privileges before anything is changed. */
	int err = prog_matching_ids(survey, arrivals->args, &ids);

	err = err ?: open_method(arrivals->methods) ?: arrivals_update(arrivals);
	return err || signals_stop_pending() ? err : check_matches(arrivals);
}

void arrivals_clear(struct arrivals *arrivals)
{
	vec_for(prog, &arrivals->progs)
		targets_clear(&prog->targets);
	vec_free(&arrivals->progs);
}
