// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/arrivals.h"

#include <errno.h>

#include "engine/engine.h"
#include "host/processes.h"
#include "host/signals.h"
#include "target/prog/chain.h"

#define MOST_PROGRAMS 8192
/* Finding owners and reading program arrays can be slow, so a look may then come later. */
#define DUTY 20

/* A program that cannot be measured is kept too, so that it is reported and not tried again. */
static int add_programs(struct engine *engine, struct prog_scan *scan, const struct prog_ids *ids)
{
	struct arrivals *arrivals = &engine->arrivals;
	VEC(struct target *) added = {};
	int err = 0;
	int refused;

	for (size_t i = 0; (!err || err == -ENOENT) && i < ids->count && !signals_stop_pending();
	     i++) {
		struct followed followed = {};

		err = prog_add_target(scan, ids->items[i], &followed.targets);
		if (err)
			continue;
		/*
		 * A counter that appears with its first runs already in it hides them from rate().
		 */
		followed.targets.items[0]->named = true;
		*vec_push(&added) = followed.targets.items[0];
		*vec_push(&arrivals->progs) = followed;
	}
	arrivals->count += added.count;
	refused = engine_add_programs(engine, added.items, added.count);
	vec_free(&added);
	if (refused && engine->args->strict)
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

static int report_refused(struct engine *engine, struct prog_scan *scan)
{
	AUTO_FREE char *text = prog_scan_describe_refused(scan);
	size_t before = engine->arrivals.refused;

	engine->arrivals.refused = prog_scan_refused(scan)->count;
	return engine->arrivals.refused > before ? step_down(&engine->config, "%s", text) : 0;
}

/* Samples bill each program of a chain of tail calls for itself, so all of them are wanted. */
static int find_wanted(struct engine *engine, struct prog_scan *scan, struct prog_ids *ids)
{
	AUTO(prog_chain_freep) struct prog_chain *chain = NULL;
	int err = prog_matching_ids(scan, engine->args, ids) ?: report_refused(engine, scan);

	if (!err && engine->config.method == METHOD_SAMPLE) {
		chain = prog_chain_new(scan);
		prog_chain_callees(chain, ids);
	}
	return err;
}

int arrivals_update(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_ids_clear) struct prog_ids matching = {};
	AUTO(prog_ids_clear) struct prog_ids staying = {};
	AUTO(prog_ids_clear) struct prog_ids fresh = {};
	struct arrivals *arrivals = &engine->arrivals;
	int err;

	pace_hurry(&arrivals->pace);
	if (!pace_begin(&arrivals->pace))
		return 0;
	err = find_wanted(engine, scan, &matching);
	pace_end(&arrivals->pace);
	if (err)
		return err;
	note_departures(arrivals, &matching, &staying);
	vec_for(id, &matching) {
		if (!prog_ids_have(&staying, *id) && staying.count + fresh.count < MOST_PROGRAMS)
			*vec_push(&fresh) = *id;
	}
	arrivals->skipped = matching.count - staying.count - fresh.count;
	return add_programs(engine, scan, &fresh);
}

void arrivals_advance(struct engine *engine)
{
	struct arrivals *arrivals = &engine->arrivals;
	size_t kept = 0;

	vec_for(prog, &arrivals->progs) {
		if (prog->presence == LEFT) {
			targets_clear(&prog->targets);
			continue;
		}
		if (prog->presence == LEAVING) {
			method_set_remove(&engine->methods, prog->targets.items[0]);
			prog->presence = LEFT;
		}
		arrivals->progs.items[kept++] = *prog;
	}
	arrivals->progs.count = kept;
}

/* Now, since there may be no program yet to find a failure with. */
static int try_method(enum method_id id)
{
	AUTO_FREE char *why = id == METHOD_FENTRY ? method_named(id)->try_machine() : NULL;

	return why ? log_err(-EOPNOTSUPP, "cannot use method fentry: %s", why) : 0;
}

/*
 * Statistics must be on before a program is loaded, for its first runs to count, and hooks are best
 * calibrated before that.
 */
static int turn_stats_on(struct engine *engine)
{
	struct method *method;

	lookout_price(engine);
	if (engine->config.method != METHOD_STATS)
		return 0;
	return method_set_open(&engine->methods, method_named(METHOD_STATS), &method);
}

/* A name or a pin may come later; an id does not come back. */
static int check_matches(const struct engine *engine)
{
	if (engine->arrivals.count || !engine->args->progs.count)
		return 0;
	vec_for(selector, &engine->args->progs) {
		if (selector->kind == SELECT_ID)
			return log_err(
				-ENOENT,
				"no loaded program has the id %s and fits the selectors; see 'bpfprof prog list'",
				selector->text);
		if (selector->kind == SELECT_OWNER && selector->id &&
		    !process_read((pid_t)selector->id, &(struct process){}))
			return log_err(-ESRCH, PROG_NO_SUCH_OWNER, selector->id);
	}
	log_warn("no loaded program matches yet; waiting for one");
	return 0;
}

int arrivals_begin(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_ids_clear) struct prog_ids ids = {};
	/* This finds a wrong selector or a lack of privileges before anything is changed. */
	int err = prog_matching_ids(scan, engine->args, &ids);

	engine->arrivals = (struct arrivals){ .begun = true, .pace.duty = DUTY };
	err = err ?: try_method(engine->config.method) ?: arrivals_update(engine) ?: turn_stats_on(engine);
	return err || signals_stop_pending() ? err : check_matches(engine);
}

void arrivals_clear(struct arrivals *arrivals)
{
	vec_for(prog, &arrivals->progs)
		targets_clear(&prog->targets);
	vec_free(&arrivals->progs);
}
