// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/within.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "host/caps.h"
#include "target/func/func.h"

/* Threads that can be inside the function at once. */
#define MAX_THREADS 16384

/* It has a method for user functions, whose own series are no part of the result. */
struct within {
	struct observer observer;
	struct method_config config;
	struct targets targets;
	struct method *inner;
	struct target all; /* stands for several functions */
};

static void note_losses(const struct series *series, struct snapshot *snapshot)
{
	if (series->lost[LOSS_NO_EXIT])
		notes_add(
			&snapshot->notes, NOTE_WITHIN_OPEN,
			"the end of some calls of %s was not seen, so later runs on their threads may count as inside",
			series->target->name);
	if (series->lost[LOSS_TABLE_FULL])
		notes_add(
			&snapshot->notes, NOTE_WITHIN_FULL,
			"too many calls of %s were open at once, so the runs inside some are missing",
			series->target->name);
}

static void pass_on_notes(const struct target *target, const struct notes *notes,
			  struct snapshot *snapshot)
{
	vec_for(note, notes)
		notes_add(&snapshot->notes, note->id, "%s: %s", target->name, note->text);
}

static int within_read(struct observer *observer, struct snapshot *snapshot)
{
	struct within *self = (struct within *)observer;
	AUTO(snapshot_clear) struct snapshot calls = { .elapsed_ns = snapshot->elapsed_ns };
	int err = method_call(self->inner, read, &calls);

	snapshot->within = self->targets.count == 1 ? self->targets.items[0] : &self->all;
	vec_for(series, &calls.series) {
		const char *failure = series_failure(series);

		if (failure)
			return log_err(-ENODATA, "'within' cannot probe %s: %s",
				       series->target->name, failure);
		snapshot->within_calls += series->run_cnt;
		note_losses(series, snapshot);
		pass_on_notes(series->target, &series->target->notes, snapshot);
		pass_on_notes(series->target, &series->notes, snapshot);
	}
	notes_merge(&snapshot->notes, &calls.notes);
	return err;
}

static int within_start(struct observer *observer)
{
	return method_call(((struct within *)observer)->inner, start);
}

static int within_service(struct observer *observer)
{
	return method_call(((struct within *)observer)->inner, service);
}

static int within_stop(struct observer *observer)
{
	struct method *inner = ((struct within *)observer)->inner;

	inner->ops->stop(inner);
	return 0;
}

static void within_clear(struct observer *observer)
{
	struct within *self = (struct within *)observer;

	method_freep(&self->inner);
	targets_clear(&self->targets);
	fd_close(&self->config.within_fd);
	free(self->all.name);
}

static const struct observer_ops within_ops = {
	.size = sizeof(struct within),
	.start = within_start,
	.service = within_service,
	.stop = within_stop,
	.read = within_read,
	.clear = within_clear,
};

static int resolve(const struct engine *engine, struct targets *targets)
{
	struct target_query common =
		engine_query(engine, method_for(&func_kind, METHOD_AUTO), &engine->config);
	struct func_query query = func_query_of(&common);
	int err;

	query.selectors = &engine->args->within;
	query.count = 1;
	query.except_count = 0;
	query.args.count = 0;
	query.exits = true;
	err = func_resolve(&query, targets);
	vec_for(target, targets) {
		const char *why = err ? NULL : (*target)->error ?: func_plan(*target)->count_only;

		if (why)
			return log_err(
				-ENOTSUP,
				"'within' must see each call of %s end, and cannot: %s; name its caller instead",
				(*target)->name, why);
	}
	return err;
}

static int make_map(struct method_config *config)
{
	int err = caps_require(NEED_BPF | NEED_PERFMON, "'within'");

	if (err)
		return err;
	config->within_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "bpfprof_within", sizeof(__u32),
					   sizeof(__u32), MAX_THREADS, NULL);
	if (config->within_fd < 0)
		return log_err(-errno,
			       "cannot create the map for 'within': %m; see 'bpfprof feature'");
	return 0;
}

int within_open(struct engine *engine)
{
	AUTO(snapshot_clear) struct snapshot trial = {};
	const struct args *args = engine->args;
	struct within *self;
	int err;

	if (!args->within.text)
		return 0;
	if (!(method_for(target_kind_selected(args), args->method)->abilities &
	      ABILITY_SINGLE_RUNS))
		return log_err(
			-EUSAGE,
			"only fentry can tell which thread a run is on; with 'within', leave out 'method'");
	self = engine_observe(engine, &within_ops);
	self->config = engine->config;
	self->config.metrics = (struct metric_set){};
	metric_set_ensure(&self->config.metrics, "time");
	self->config.every = 1;
	self->config.raw = true;
	self->config.trace_fd = self->config.above_metric = self->config.details_fd = -1;
	self->config.args.count = 0;
	memset(self->config.by, 0, sizeof(self->config.by));
	self->all = (struct target){ .kind = &func_kind, .name = xstrdup(args->within.glob) };
	err = resolve(engine, &self->targets) ?: make_map(&self->config);
	err = err
		      ?: method_open_on(method_for(&func_kind, METHOD_AUTO), &self->config,
					&self->targets, &self->inner);
	engine->config.within_fd = self->config.within_fd;
	/* A function that the kernel refuses fails now, and not after COMMAND has run. */
	return err ?: within_read(&self->observer, &trial);
}
