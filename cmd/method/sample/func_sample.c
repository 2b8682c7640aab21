// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `method sample` for user functions: their CPU time, with no probe at all. */
#include <math.h>

#include "host/caps.h"
#include "host/processes.h"
#include "method/method.h"
#include "method/sample/func_samples.h"

/* Of the processes' CPU time. */
#define SAMPLES_SHARE 0.004
/* With fewer, a longer run may well find the selected functions. */
#define MIN_OUTSIDE 100
#define ONLY_CPU_TIME "samples give only cpu_time; for more, use 'method patch' or 'method uprobe'"

struct func_sampling {
	struct method method;
	struct func_samples *samples;
	const struct call_tree *tree; /* or NULL */
	VEC(const struct target *) targets;
	__u64 own_start_ns; /* bpfprof's CPU time when sampling began */
};

static bool is_cpu_time(const struct metric *metric)
{
	return metric->source == METRIC_CPU_TIME;
}

static int func_sample_open(struct method *method)
{
	struct func_sampling *self = (struct func_sampling *)method;
	struct method_config *config = method->config;
	struct metric_set *metrics = &config->metrics;
	/* The other half of a budget is for unwinding. */
	double share =
		config->budget ? fmin(config->budget->limit / 2, SAMPLES_SHARE) : SAMPLES_SHARE;
	int err = caps_require(NEED_PERFMON, "sampling user functions");

	for (size_t i = 0; !err && !metrics->defaulted && i < metrics->count; i++) {
		if (!is_cpu_time(&metrics->items[i]))
			err = step_down(config, "cannot sample %s: " ONLY_CPU_TIME,
					metrics->items[i].name);
	}
	if (err)
		return err;
	metric_set_ensure(metrics, "cpu_time");
	err = func_samples_open(config->child ? config->child->pid : config->pid, share, true,
				&self->samples);
	if (err)
		return log_err(err,
			       "cannot sample stacks: %s; allow perf events, or raise ulimit -l",
			       strerror(-err));
	if (config->wants_tree)
		self->tree = func_samples_keep_tree(
			self->samples, &metrics->items[metric_set_find(metrics, "cpu_time")]);
	method->fd = func_samples_fd(self->samples);
	return 0;
}

static void func_sample_add_target(struct method *method, struct target *target)
{
	struct func_sampling *self = (struct func_sampling *)method;

	*vec_push(&self->targets) = target;
	func_samples_add(self->samples, target);
}

static int func_sample_start(struct method *method)
{
	struct func_sampling *self = (struct func_sampling *)method;

	self->own_start_ns = process_cpu_ns(getpid());
	func_samples_enable(self->samples, true);
	return 0;
}

static int func_sample_service(struct method *method)
{
	func_samples_drain(((struct func_sampling *)method)->samples);
	return 0;
}

static void func_sample_stop(struct method *method)
{
	func_samples_enable(((struct func_sampling *)method)->samples, false);
}

static void add_series(const struct func_sampling *self, const struct target *target,
		       struct snapshot *snapshot)
{
	const struct metric_set *metrics = &self->method.config->metrics;
	struct series *series = snapshot_add(snapshot, target, self->method.ops->name);

	series->is_only_sampled = true;
	func_samples_read(self->samples, series);
	if (target->kind->is_span)
		series->error = xstrdup("a stack does not show a span; leave out 'method sample'");
	for (size_t i = 0; i < metrics->count; i++) {
		if (is_cpu_time(&metrics->items[i]))
			series_add(series, &metrics->items[i]);
		else if (!metrics->defaulted)
			series_add(series, &metrics->items[i])->error = xstrdup(ONLY_CPU_TIME);
	}
}

/* Whoever gives a pattern wants to know where the time goes. */
static void note_time_elsewhere(const struct func_sampling *self, struct notes *notes)
{
	__u64 outside = func_samples_outside(self->samples);
	__u64 all = func_samples_all(self->samples).samples;
	bool has_pattern = false;

	vec_for(target, &self->targets)
		has_pattern |= !(*target)->named;
	if (has_pattern && outside >= MIN_OUTSIDE && 2 * outside > all)
		notes_add(
			notes, NOTE_TIME_ELSEWHERE,
			"%.0f%% of the CPU time was under none of the selected functions; select more, or install the symbols of a stripped file",
			100 * (double)outside / (double)all);
}

static int func_sample_read(struct method *method, struct snapshot *snapshot)
{
	struct func_sampling *self = (struct func_sampling *)method;
	const struct budget *budget = method->config->budget;
	double own_ns = (double)(process_cpu_ns(getpid()) - self->own_start_ns);

	func_samples_drain(self->samples);
	vec_for(target, &self->targets)
		add_series(self, *target, snapshot);
	notes_add(&snapshot->notes, NOTE_NO_RUNS,
		  "samples cannot count calls; for those, use 'method patch' or 'method uprobe'");
	func_samples_add_notes(self->samples, &snapshot->notes);
	note_time_elsewhere(self, &snapshot->notes);
	if (self->tree)
		call_tree_add(&snapshot->tree, NULL, self->tree);
	if (budget)
		snapshot->budget = (struct budget_use){
			budget->limit,
			func_samples_load(self->samples) +
				own_ns / (double)func_samples_all(self->samples).value
		};
	return 0;
}

static void func_sample_clear(struct method *method)
{
	struct func_sampling *self = (struct func_sampling *)method;

	func_samples_freep(&self->samples);
	vec_free(&self->targets);
}

const struct method_ops func_sample_method = {
	.name = "sample",
	.code = CODE_USER,
	.abilities = ABILITY_BUDGET,
	.size = sizeof(struct func_sampling),
	.open = func_sample_open,
	.add_target = func_sample_add_target,
	.start = func_sample_start,
	.service = func_sample_service,
	.stop = func_sample_stop,
	.read = func_sample_read,
	.clear = func_sample_clear,
};
