// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/discovery.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/backoff.h"
#include "base/ticker.h"
#include "host/caps.h"
#include "host/processes.h"
#include "host/signals.h"
#include "method/sample/sample.h"
#include "method/stats.h"
#include "target/code/arg_names.h"
#include "target/prog/chain.h"
#include "target/prog/select.h"

/* The kernel sends no word of a new program. Asking for one takes a system call. */
#define POLL_PERIOD_NS (20 * NS_PER_MS)
#define MAX_PERIOD_NS (NS_PER_S / 4)
#define DUTY 50
/* Finding owners and reading program arrays can be slow, so an update may then come later. */
#define FOLLOW_DUTY 20
#define MAX_PROGRAMS 8192

struct discovery {
	struct observer observer;
	struct backoff backoff;
	size_t first_new; /* of the engine's targets, the first that the latest scan added */

	/* For a whole run. */
	bool by_selectors;
	bool by_tail_calls;
	struct prog_ids seen;
	__u32 latest_id;
	int ticker_fd;
	int stats_fd;

	/* For `top` and `serve`. */
	struct targets leaving; /* the next snapshot is their last */
	struct targets left; /* but the last two snapshots may point at them */
	size_t skipped; /* programs that match and are not followed, because there are too many */
	size_t refused; /* those that could not be opened at the last scan */
};

static bool has_selector(const struct args *args, enum selector_kind kind)
{
	vec_for(selector, &args->progs) {
		if (selector->kind == kind)
			return true;
	}
	return false;
}

/* A plain name must be there already, so that a mistake in it does not cost a run of COMMAND. */
static bool selects_later_programs(const struct args *args)
{
	bool has_pattern = false;

	vec_for(selector, &args->progs) {
		if (prog_selector_is_exact(selector) && selector->kind != SELECT_NAME)
			return false;
		has_pattern |= selector->kind == SELECT_NAME && !prog_selector_is_exact(selector);
	}
	if (has_selector(args, SELECT_OWNER))
		return true;
	return args->argv && (has_pattern || !has_selector(args, SELECT_NAME));
}

static bool samples_whole_chains(const struct engine *engine)
{
	return engine->args->method == METHOD_SAMPLE || engine->args->command == CMD_PROG_ANNOTATE;
}

static int add_callees(struct discovery *self, struct prog_scan *scan, size_t first)
{
	struct engine *engine = self->observer.engine;
	struct targets *targets = &engine->targets;
	int err = samples_whole_chains(engine) ? prog_chain_add_callees(scan, targets) : 0;

	if (engine->args->method == METHOD_SAMPLE && !engine->args->view.group_owner)
		sample_add_subprogs(engine->args, targets, first);
	for (size_t i = first; samples_whole_chains(engine) && i < targets->count; i++)
		self->by_tail_calls |= target_prog_func(targets->items[i])->makes_tail_calls;
	return err;
}

static void list_ids(const struct targets *targets, struct prog_ids *ids)
{
	vec_for(target, targets)
		*vec_push(ids) = (*target)->id;
	prog_ids_sort(ids);
}

/* Which method a tail callee gets depends on whether its caller is measured. */
static int discovery_targets_added(struct observer *observer)
{
	struct discovery *self = (struct discovery *)observer;
	AUTO(prog_ids_clear) struct prog_ids present = {};
	struct engine *engine = observer->engine;
	struct targets *targets = &engine->targets;

	if (engine->config.method != METHOD_AUTO)
		return 0;
	list_ids(targets, &present);
	prog_chain_mark_counted(targets->items + self->first_new, targets->count - self->first_new,
				&present, engine->config.follows);
	return 0;
}

/* Where statistics will be the method, turns them on, so that a program's first run counts. */
static int discovery_start(struct observer *observer)
{
	struct discovery *self = (struct discovery *)observer;
	const struct args *args = observer->engine->args;
	AUTO_FREE char *no_fentry = NULL;
	AUTO_FREE char *no_stats = NULL;

	if (!self->by_selectors || args->command != CMD_PROG_PROFILE || args->within.text)
		return 0;
	if (args->method == METHOD_AUTO)
		no_fentry = method_named(METHOD_FENTRY)->try_machine();
	if (args->method != METHOD_STATS && !no_fentry)
		return 0;
	no_stats = stats_enable(&self->stats_fd);
	observer->engine->config.stats_since_ns = no_stats ? 0 : clock_read_ns(CLOCK_BOOTTIME);
	return 0;
}

static bool has_new_program(struct discovery *self)
{
	__u32 before = self->latest_id;

	while (!bpf_prog_get_next_id(self->latest_id, &self->latest_id))
		continue;
	return self->latest_id != before;
}

/* They are held meanwhile, so that one that is dropped at once is idle and not a failure. */
static int attach_late(struct discovery *self)
{
	struct engine *engine = self->observer.engine;
	struct target **late = engine->targets.items + self->first_new;
	size_t count = engine->targets.count - self->first_new;
	AUTO_FREE int *held = xcalloc(count, sizeof(*held));
	int err;

	for (size_t i = 0; i < count; i++) {
		late[i]->late = true;
		held[i] = prog_open(target_prog(late[i]));
	}
	err = engine_attach_from(engine, self->first_new);
	for (size_t i = 0; i < count; i++) {
		log_debug("%s has joined the run", late[i]->name);
		fd_close(&held[i]);
	}
	return engine->args->strict ? err : 0;
}

static int discovery_service(struct observer *observer)
{
	struct discovery *self = (struct discovery *)observer;
	AUTO(prog_scan_freep) struct prog_scan *scan = NULL;
	struct targets *targets = &observer->engine->targets;
	const struct args *args = observer->engine->args;
	int err = 0;

	if (!self->by_selectors && !self->by_tail_calls)
		return 0;
	if (self->ticker_fd >= 0)
		ticker_clear(self->ticker_fd);
	if (has_new_program(self))
		backoff_hurry(&self->backoff);
	/* Only an interface, an owner or an array can take on a program that is not new. */
	if (self->backoff.period_ns == self->backoff.max_ns && !self->by_tail_calls &&
	    !has_selector(args, SELECT_DEV) && !has_selector(args, SELECT_OWNER))
		return 0;
	if (!backoff_begin(&self->backoff))
		return 0;
	self->first_new = targets->count;
	scan = prog_scan_new();
	if (self->by_selectors)
		err = prog_resolve_more(scan, args, false, &self->seen, targets);
	err = err ?: add_callees(self, scan, self->first_new);
	backoff_end(&self->backoff);
	return err || self->first_new == targets->count ? err : attach_late(self);
}

/* Takes the probes off the programs that this snapshot is the last for. */
static int discovery_complete(struct observer *observer,
			      struct snapshot *snapshot __attribute__((unused)))
{
	struct discovery *self = (struct discovery *)observer;

	targets_clear(&self->left);
	vec_for(target, &self->leaving)
		method_set_remove(&observer->engine->methods, *target);
	self->left = self->leaving;
	self->leaving = (struct targets){};
	return 0;
}

static void discovery_clear(struct observer *observer)
{
	struct discovery *self = (struct discovery *)observer;

	targets_clear(&self->leaving);
	targets_clear(&self->left);
	prog_ids_clear(&self->seen);
	fd_close(&self->ticker_fd);
	fd_close(&self->stats_fd);
}

static const struct observer_ops discovery_ops = {
	.size = sizeof(struct discovery),
	.targets_added = discovery_targets_added,
	.start = discovery_start,
	.service = discovery_service,
	.complete = discovery_complete,
	.clear = discovery_clear,
};

static struct discovery *discovery_open(struct engine *engine, struct backoff backoff)
{
	struct discovery *self = engine_observe(engine, &discovery_ops);

	self->backoff = backoff;
	self->ticker_fd = self->stats_fd = -1;
	return self;
}

static int begin_waiting(struct discovery *self)
{
	struct engine *engine = self->observer.engine;

	engine->config.follows = self->by_selectors;
	if (self->by_selectors && !engine->targets.count && !engine->child)
		log_warn("no loaded program matches yet; waiting for one");
	/* A budget has no room for waking up so often. */
	if (engine->args->budget || !(self->by_selectors || self->by_tail_calls))
		return 0;
	self->ticker_fd = ticker_open(POLL_PERIOD_NS);
	if (self->ticker_fd < 0)
		return log_err(self->ticker_fd, "cannot set a timer: %s",
			       strerror(-self->ticker_fd));
	return engine_wake_on(engine, self->ticker_fd);
}

/* Patches and uprobes cannot share a page, so one method takes all the functions. */
static int choose_for_funcs(struct engine *engine)
{
	struct method_config *config = &engine->config;
	AUTO_FREE char *why = NULL;
	int err;

	if (config->method != METHOD_AUTO)
		return 0;
	err = method_set_try_first(&engine->methods, method_named(METHOD_PATCH), &engine->targets,
				   &why);
	config->method = why ? METHOD_UPROBE : METHOD_PATCH;
	if (why && config->child && !caps_have(NEED_BPF | NEED_PERFMON))
		log_warn("method patch needs no privileges, but is not taken: %s", why);
	else if (why)
		log_debug("method patch is not taken: %s", why);
	return err;
}

static int resolve_functions(struct engine *engine, const struct target_kind *kind,
			     const struct target_query *query)
{
	int err = kind->resolve(query, &engine->targets)
			  ?: arg_specs_settle(&engine->config.args, &engine->targets);

	if (err || kind->code != CODE_USER)
		return err;
	err = choose_for_funcs(engine);
	if (err || engine->config.every == 1 || engine->config.method == METHOD_PATCH)
		return err;
	engine->config.every = 1;
	return step_down(&engine->config,
			 "only 'method patch' saves anything by 'every', so it is ignored");
}

int discovery_resolve(struct engine *engine)
{
	const struct args *args = engine->args;
	const struct target_kind *kind = target_kind_selected(args);
	const struct method_ops *method = method_for(kind, engine->config.method);
	struct target_query query = engine_query(engine, method, &engine->config);
	AUTO(prog_scan_freep) struct prog_scan *scan = NULL;
	struct discovery *self;
	int err = method->check_machine ? method->check_machine() : 0;

	if (err || !kind->is_program)
		return err ?: resolve_functions(engine, kind, &query);
	self = discovery_open(engine, (struct backoff){ .max_ns = MAX_PERIOD_NS, .duty = DUTY });
	self->by_selectors = selects_later_programs(args);
	scan = prog_scan_new();
	err = self->by_selectors
		      ? prog_resolve_more(scan, args, true, &self->seen, &engine->targets)
		      : kind->resolve(&query, &engine->targets);
	return err ?: add_callees(self, scan, 0) ?: begin_waiting(self);
}

int discovery_check(const struct engine *engine)
{
	const struct discovery *self = engine_observer(engine, &discovery_ops);

	return self && self->by_selectors ? prog_check_found(engine->args, &engine->targets) : 0;
}

/* A program that cannot be measured is kept too, so that it is reported and not tried again. */
static int add_programs(struct discovery *self, struct prog_scan *scan, const struct prog_ids *ids)
{
	struct engine *engine = self->observer.engine;
	struct targets *targets = &engine->targets;
	int err = 0;
	int refused;

	self->first_new = targets->count;
	for (size_t i = 0; (!err || err == -ENOENT) && i < ids->count && !signals_stop_pending();
	     i++)
		err = prog_add_target(scan, ids->items[i], targets);
	/* A counter that appears with its first runs already in it hides them from rate(). */
	for (size_t i = self->first_new; i < targets->count; i++)
		targets->items[i]->named = true;
	refused = engine_attach_from(engine, self->first_new);
	if (refused && engine->args->strict)
		return refused;
	return err == -ENOENT ? 0 : err;
}

static void remove_unmatched(struct discovery *self, const struct prog_ids *matching)
{
	struct targets *targets = &self->observer.engine->targets;
	size_t kept = 0;

	vec_for(target, targets) {
		if (prog_ids_have(matching, (*target)->id))
			targets->items[kept++] = *target;
		else
			*vec_push(&self->leaving) = *target;
	}
	targets->count = kept;
}

/* Samples bill each program of a chain of tail calls for itself, so all of them are wanted. */
static int find_wanted(struct discovery *self, struct prog_scan *scan, struct prog_ids *ids)
{
	const struct engine *engine = self->observer.engine;
	AUTO(prog_chain_freep) struct prog_chain *chain = NULL;
	AUTO_FREE char *refused = NULL;
	size_t refused_before = self->refused;
	int err = prog_matching_ids(scan, engine->args, ids);

	if (err)
		return err;
	self->refused = prog_scan_refused(scan)->count;
	refused = prog_scan_describe_refused(scan);
	if (self->refused > refused_before)
		err = step_down(&engine->config, "%s", refused);
	if (!err && engine->config.method == METHOD_SAMPLE) {
		chain = prog_chain_new(scan);
		prog_chain_callees(chain, ids);
	}
	return err;
}

int discovery_update(struct engine *engine)
{
	struct discovery *self = engine_observer(engine, &discovery_ops);
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_ids_clear) struct prog_ids matching = {};
	AUTO(prog_ids_clear) struct prog_ids staying = {};
	AUTO(prog_ids_clear) struct prog_ids fresh = {};
	int err;

	backoff_hurry(&self->backoff);
	if (!backoff_begin(&self->backoff))
		return 0;
	err = find_wanted(self, scan, &matching);
	backoff_end(&self->backoff);
	if (err)
		return err;
	remove_unmatched(self, &matching);
	list_ids(&engine->targets, &staying);
	vec_for(id, &matching) {
		if (!prog_ids_have(&staying, *id) && staying.count + fresh.count < MAX_PROGRAMS)
			*vec_push(&fresh) = *id;
	}
	self->skipped = matching.count - staying.count - fresh.count;
	return add_programs(self, scan, &fresh);
}

size_t discovery_skipped(const struct engine *engine)
{
	const struct discovery *self = engine_observer(engine, &discovery_ops);

	return self ? self->skipped : 0;
}

/* Now, since there may be no program yet to find a failure with. */
static int try_method(enum method_id id)
{
	AUTO_FREE char *why = id == METHOD_FENTRY ? method_named(id)->try_machine() : NULL;

	return why ? log_err(-EOPNOTSUPP, "cannot use method fentry: %s", why) : 0;
}

/* Statistics must be on before a program is loaded, for its first runs to count. */
static int turn_stats_on(struct engine *engine)
{
	struct method *method;

	if (engine->config.method != METHOD_STATS)
		return 0;
	return method_set_open(&engine->methods, method_named(METHOD_STATS), &method);
}

/* A name or a pin may come later; an id does not come back. */
static int check_matches(const struct engine *engine)
{
	if (engine->targets.count || !engine->args->progs.count)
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

int discovery_follow(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_ids_clear) struct prog_ids ids = {};
	/* This finds a wrong selector or a lack of privileges before anything is changed. */
	int err = prog_matching_ids(scan, engine->args, &ids);

	engine->config.follows = true;
	discovery_open(engine, (struct backoff){ .duty = FOLLOW_DUTY });
	err = err ?: try_method(engine->config.method) ?: discovery_update(engine) ?: turn_stats_on(engine);
	return err || signals_stop_pending() ? err : check_matches(engine);
}
