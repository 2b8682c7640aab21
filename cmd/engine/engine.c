// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/engine.h"

#include <errno.h>

#include "base/waits.h"
#include "host/processes.h"

int engine_open(struct engine *engine, const struct args *args, struct output *output)
{
	/* COMMAND's own output would spoil a result that is meant for a program. */
	bool divert_stdout =
		(!args->output || !strcmp(args->output, "-")) && args->format != FORMAT_TEXT;
	pid_t process;
	int err;

	*engine = (struct engine){
		.args = args,
		.output = output,
		.budget.limit = args->budget,
		.epoll_fd = -1,
	};
	process = args->pid > 0 ? (pid_t)process_read_number(args->pid, "Tgid") : 0;
	if (process && process != args->pid)
		return log_err(-EINVAL, "%d is a thread of process %d; give 'pid %d'", args->pid,
			       process, process);
	machine_describe(&engine->machine);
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
	while (engine->observers.count) {
		struct observer *observer = engine->observers.items[--engine->observers.count];

		if (observer->ops->clear)
			observer->ops->clear(observer);
		free(observer);
	}
	vec_free(&engine->observers);
	targets_clear(&engine->targets);
	child_freep(&engine->child);
	fd_close(&engine->epoll_fd);
}

void *engine_observe(struct engine *engine, const struct observer_ops *ops)
{
	struct observer *observer = xcalloc(1, ops->size);

	*observer = (struct observer){ ops, engine };
	return *vec_push(&engine->observers) = observer;
}

void *engine_observer(const struct engine *engine, const struct observer_ops *ops)
{
	vec_for(observer, &engine->observers) {
		if ((*observer)->ops == ops)
			return *observer;
	}
	return NULL;
}

int engine_wake_on(struct engine *engine, int fd)
{
	if (waits_add(engine->epoll_fd, fd))
		return log_err(-errno, "cannot wait for an event: %m");
	return 0;
}

const struct method_ops *engine_method(const struct engine *engine)
{
	return method_for(target_kind_selected(engine->args), engine->config.method);
}

struct target_query engine_query(const struct engine *engine, const struct method_ops *method,
				 const struct method_config *config)
{
	return (struct target_query){
		.args = engine->args,
		.command_path = engine->child ? engine->child->path : NULL,
		.exits = method->needs_exits && method->needs_exits(config),
		.no_probes = !(method->abilities & ABILITY_SINGLE_RUNS),
	};
}

int engine_attach_from(struct engine *engine, size_t first)
{
	struct targets *targets = &engine->targets;
	bool is_running = engine->methods.started_ns;
	int err;

	if (is_running && first == targets->count)
		return 0;
	err = observers_call(&engine->observers, targets_added);
	if (!err && first < targets->count)
		err = method_set_add(&engine->methods, targets->items + first,
				     targets->count - first);
	return (is_running ? observers_call(&engine->observers, started) : 0) ?: err;
}

int engine_attach(struct engine *engine)
{
	int err = engine_attach_from(engine, 0);

	/* No probe could be attached. Sampling gives its reasons in the result. */
	if (!err && engine->config.method != METHOD_SAMPLE && !engine->config.follows &&
	    method_set_finished(&engine->methods))
		return log_err(-ENODATA, "nothing could be measured");
	return err;
}

int engine_start(struct engine *engine)
{
	if (engine->methods.started_ns)
		return 0;
	return observers_call(&engine->observers, start) ?: method_set_start(&engine->methods)
		       ?: observers_call(&engine->observers, started);
}

int engine_service(struct engine *engine)
{
	int err = method_set_service(&engine->methods);

	err = tracker_service(&engine->tracker) ?: err;
	return observers_call(&engine->observers, service) ?: err;
}

int engine_read(struct engine *engine)
{
	struct snapshot snapshot = method_set_new_snapshot(&engine->methods);
	int err = observers_call(&engine->observers, read, &snapshot);

	err = err ?: tracker_read(&engine->tracker, false) ?: method_set_read(&engine->methods, &snapshot);
	err = err ?: observers_call(&engine->observers, complete, &snapshot);
	snapshot_clear(err ? &snapshot : &engine->before);
	if (err)
		return err;
	engine->before = engine->now;
	engine->now = snapshot;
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
		if (row->error && !row_lacks_samples(row))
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
