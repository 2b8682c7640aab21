// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/engine.h"

#include <errno.h>

#include "base/waits.h"
#include "method/kernel/kernel.h"
#include "method/uprobe/uprobe.h"
#include "target/kernel/functions.h"
#include "target/prog/chain.h"

int engine_open(struct engine *engine, const struct args *args, struct output *output)
{
	/* COMMAND's own output would spoil a result that is meant for a program. */
	bool divert_stdout =
		(!args->output || !strcmp(args->output, "-")) && args->format != FORMAT_TEXT;
	int err;

	*engine = (struct engine){
		.args = args,
		.output = output,
		.budget.limit = args->budget,
		.latecomers = { .ticker_fd = -1, .stats_fd = -1 },
		.epoll_fd = -1,
	};
	machine_describe(&engine->machine);
	lookout_init(engine);
	err = args->argv ? child_spawn(args->argv, divert_stdout, &engine->child) : 0;
	if (err)
		return err;
	method_config_init(&engine->config, args, engine->child);
	engine->config.tracker = &engine->tracker;
	engine->config.budget = args->budget ? &engine->budget : NULL;
	engine->epoll_fd = waits_open();
	engine->methods =
		(struct method_set){ .config = &engine->config, .epoll_fd = engine->epoll_fd };
	if (engine->epoll_fd < 0)
		return log_err(-errno,
			       "cannot make an event loop: %m; raise the limit (ulimit -n)");
	return 0;
}

void engine_clear(struct engine *engine)
{
	if (!engine->args)
		return;
	snapshot_clear(&engine->before);
	snapshot_clear(&engine->now);
	method_set_clear(&engine->methods);
	tracker_clear(&engine->tracker);
	arrivals_clear(&engine->arrivals);
	latecomers_clear(&engine->latecomers);
	lookout_clear(&engine->lookout);
	targets_clear(&engine->targets);
	child_freep(&engine->child);
	fd_close(&engine->epoll_fd);
}

struct func_query engine_func_query(const struct engine *engine)
{
	return (struct func_query){
		.selectors = engine->args->funcs.items,
		.count = engine->args->funcs.count,
		.excepts = engine->args->excepts.items,
		.except_count = engine->args->excepts.count,
		.spans = engine->args->spans.items,
		.span_count = engine->args->spans.count,
		.args = engine->args->call_args,
		.pid = engine->args->pid,
		.command_path = engine->child ? engine->child->path : NULL,
		.command_argv = engine->args->argv,
		.pid_all = engine->args->pid_all,
		.exits = uprobe_needs_exits(&engine->config),
	};
}

int engine_resolve(struct engine *engine)
{
	struct func_query query = engine_func_query(engine);

	if (args_name_kernel(engine->args))
		return kernel_method_check()
			       ?: kernel_resolve(engine->args, false, &engine->targets);
	return query.count || query.span_count ? func_resolve(&query, &engine->targets)
					       : latecomers_resolve(engine);
}

static void add_present_ids(const struct engine *engine, struct prog_ids *ids)
{
	vec_for(target, &engine->targets)
		*vec_push(ids) = (*target)->id;
	vec_for(followed, &engine->arrivals.progs)
		*vec_push(ids) = followed->targets.items[0]->id;
	prog_ids_sort(ids);
}

int engine_add_programs(struct engine *engine, struct target *const *programs, size_t count)
{
	AUTO(prog_ids_clear) struct prog_ids present = {};
	int err;

	if (!count)
		return 0;
	lookout_locate(engine);
	if (!engine->methods.started_ns)
		lookout_price(engine);
	add_present_ids(engine, &present);
	if (engine->config.method == METHOD_AUTO)
		prog_chain_mark_counted(programs, count, &present, engine->config.follows);
	err = method_set_add(&engine->methods, programs, count);
	if (engine->methods.started_ns)
		lookout_price(engine);
	return err;
}

int engine_attach(struct engine *engine)
{
	struct targets *targets = &engine->targets;
	int err = engine->args->progs.count
			  ? engine_add_programs(engine, targets->items, targets->count)
			  : method_set_add(&engine->methods, targets->items, targets->count);

	if (!err)
		latecomers_prepare(engine);
	/* No probe could be attached. Sampling gives its reasons in the result. */
	if (!err && engine->config.method != METHOD_SAMPLE && !engine->config.follows &&
	    method_set_finished(&engine->methods))
		return log_err(-ENODATA, "nothing could be measured");
	return err;
}

int engine_follow(struct engine *engine)
{
	engine->config.follows = true;
	return arrivals_begin(engine);
}

int engine_start(struct engine *engine)
{
	int err = engine->methods.started_ns ? 0 : method_set_start(&engine->methods);

	if (!err)
		lookout_charge_syscalls(engine);
	return err;
}

int engine_service(struct engine *engine)
{
	int err = method_set_service(&engine->methods);

	err = tracker_service(&engine->tracker) ?: err;
	err = err ?: latecomers_service(engine);
	lookout_service(engine, false);
	return err;
}

int engine_read(struct engine *engine)
{
	struct snapshot snapshot = {};
	int err;

	lookout_service(engine, true);
	err = tracker_read(&engine->tracker, false) ?: method_set_read(&engine->methods, &snapshot);
	if (!err && engine->details)
		err = details_name_slices(engine->details, &snapshot);
	lookout_complete(engine, &snapshot);
	snapshot_clear(err ? &snapshot : &engine->before);
	if (err)
		return err;
	engine->before = engine->now;
	engine->now = snapshot;
	arrivals_advance(engine);
	return 0;
}

struct report *engine_report(const struct engine *engine, const struct view *view, bool whole)
{
	return report_between(whole ? NULL : &engine->before, &engine->now, view, &engine->machine);
}

static bool has_failure(const struct snapshot *snapshot)
{
	vec_for(series, &snapshot->series) {
		bool failed = series_failure(series);

		vec_for(reading, &series->readings)
			failed |= reading->error && series->run_cnt;
		if (failed)
			return true;
	}
	return false;
}

int engine_check_strict(const struct engine *engine)
{
	AUTO(report_freep) struct report *report = NULL;
	struct view view = engine->args->view;

	if (!engine->args->strict)
		return 0;
	if (snapshot_gap(&engine->now))
		return log_err(-ENODATA, "--strict allows no gap: %s", snapshot_gap(&engine->now));
	/* Until the end, the calls that have begun may all still be open. */
	if (!engine->methods.stopped_ns && !has_failure(&engine->now))
		return 0;
	view.group_owner = false;
	report = engine_report(engine, &view, true);
	vec_for(row, &report->rows) {
		if (row->error)
			return log_err(-ENODATA, "--strict allows no gap: %s of %s: %s",
				       row->metric->name, row->target->name, row->error);
	}
	return 0;
}

char *engine_command_failure(const struct engine *engine)
{
	AUTO_FREE char *failure = engine->child ? child_failure(engine->child) : NULL;

	return failure ? xasprintf("%s %s", engine->args->argv[0], failure) : NULL;
}
