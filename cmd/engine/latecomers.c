// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/latecomers.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "engine/engine.h"
#include "method/sample/sample.h"
#include "method/stats.h"
#include "target/prog/chain.h"
#include "target/prog/select.h"

/* The kernel sends no word of a new program. Asking for one takes a system call. */
#define POLL_PERIOD_NS (20 * NS_PER_MS)
#define LONGEST_PERIOD_NS (NS_PER_S / 4)
#define DUTY 50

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

static int add_callees(struct engine *engine, struct prog_scan *scan, size_t first)
{
	struct targets *targets = &engine->targets;
	int err = samples_whole_chains(engine) ? prog_chain_add_callees(scan, targets) : 0;

	if (engine->args->method == METHOD_SAMPLE && !engine->args->view.group_owner)
		sample_add_subprogs(engine->args, targets, first);
	for (size_t i = first; samples_whole_chains(engine) && i < targets->count; i++)
		engine->latecomers.by_tail_calls |=
			target_prog_func(targets->items[i])->makes_tail_calls;
	return err;
}

void latecomers_prepare(struct engine *engine)
{
	const struct args *args = engine->args;
	AUTO_FREE char *no_fentry = NULL;
	AUTO_FREE char *no_stats = NULL;

	if (!engine->latecomers.by_selectors || args->command != CMD_PROG_PROFILE ||
	    args->within.text)
		return;
	lookout_price(engine);
	if (args->method == METHOD_AUTO)
		no_fentry = method_named(METHOD_FENTRY)->try_machine();
	if (args->method != METHOD_STATS && !no_fentry)
		return;
	no_stats = stats_enable(&engine->latecomers.stats_fd);
	engine->config.stats_since_ns = no_stats ? 0 : clock_read_ns(CLOCK_BOOTTIME);
}

static int begin_waiting(struct engine *engine)
{
	struct latecomers *self = &engine->latecomers;

	self->pace = (struct pace){ .longest_ns = LONGEST_PERIOD_NS, .duty = DUTY };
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

int latecomers_resolve(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	struct latecomers *self = &engine->latecomers;
	const struct args *args = engine->args;
	int err;

	self->by_selectors = selects_later_programs(args);
	err = self->by_selectors
		      ? prog_resolve_more(scan, args, true, &self->seen, &engine->targets)
		      : prog_resolve(args, &engine->targets);
	return err ?: add_callees(engine, scan, 0) ?: begin_waiting(engine);
}

static bool has_new_program(struct latecomers *self)
{
	__u32 before = self->latest_id;

	while (!bpf_prog_get_next_id(self->latest_id, &self->latest_id))
		continue;
	return self->latest_id != before;
}

/* They are held meanwhile, so that one that is dropped at once is idle and not a failure. */
static int admit(struct engine *engine, size_t first)
{
	size_t count = engine->targets.count - first;
	AUTO_FREE int *held = xcalloc(count, sizeof(*held));
	int err;

	for (size_t i = 0; i < count; i++) {
		engine->targets.items[first + i]->late = true;
		held[i] = prog_open(target_prog(engine->targets.items[first + i]));
	}
	err = engine_add_programs(engine, engine->targets.items + first, count);
	for (size_t i = 0; i < count; i++) {
		log_debug("%s has joined the run", engine->targets.items[first + i]->name);
		fd_close(&held[i]);
	}
	return engine->args->strict ? err : 0;
}

int latecomers_service(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = NULL;
	struct latecomers *self = &engine->latecomers;
	const struct args *args = engine->args;
	size_t first = engine->targets.count;
	int err = 0;

	if (!self->by_selectors && !self->by_tail_calls)
		return 0;
	if (self->ticker_fd >= 0)
		ticker_clear(self->ticker_fd);
	if (has_new_program(self))
		pace_hurry(&self->pace);
	/* Only an interface, an owner or an array can take on a program that is not new. */
	if (self->pace.period_ns == self->pace.longest_ns && !self->by_tail_calls &&
	    !has_selector(args, SELECT_DEV) && !has_selector(args, SELECT_OWNER))
		return 0;
	if (!pace_begin(&self->pace))
		return 0;
	scan = prog_scan_new();
	if (self->by_selectors)
		err = prog_resolve_more(scan, args, false, &self->seen, &engine->targets);
	err = err ?: add_callees(engine, scan, first);
	pace_end(&self->pace);
	return err || first == engine->targets.count ? err : admit(engine, first);
}

int latecomers_check(const struct engine *engine)
{
	return engine->latecomers.by_selectors ? prog_check_found(engine->args, &engine->targets)
					       : 0;
}

void latecomers_clear(struct latecomers *latecomers)
{
	prog_ids_clear(&latecomers->seen);
	fd_close(&latecomers->ticker_fd);
	fd_close(&latecomers->stats_fd);
}
