// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/method_set.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/waits.h"
#include "base/dimensions.h"
#include "host/caps.h"
#include "method/plan.h"
#include "method/sample/slices.h"
#include "target/prog/prog.h"

/* The targets of one call of method_set_add(), each with its method. */
struct batch {
	struct method_set *set;
	struct target *const *targets;
	VEC(struct choice) choices;
};

static void batch_clear(struct batch *batch)
{
	vec_for(choice, &batch->choices)
		free(choice->why);
	vec_free(&batch->choices);
}

/* What was asked for that a method with only runs and mean time cannot give, or NULL. */
static char *beyond_means(const struct method_config *config)
{
	char *list = NULL;

	for (size_t i = 0; !config->metrics.defaulted && i < config->metrics.count; i++) {
		const struct metric *metric = &config->metrics.items[i];

		if (metric->source != METRIC_TIME && metric->source != METRIC_RUNS)
			text_append(&list, ", ", metric->name);
	}
	for_each_dimension(by) {
		if (config->by[by])
			text_append(&list, ", ", dimensions[by].keyword);
	}
	if (config->every > 1)
		text_append(&list, ", ", "every");
	return list;
}

/* "NAME and 3 more", for the targets that share this one's method and reason. */
static char *name_alike(const struct batch *batch, size_t index)
{
	const struct choice *first = &batch->choices.items[index];
	size_t others = 0;

	for (const struct choice *choice = first + 1;
	     choice < batch->choices.items + batch->choices.count; choice++)
		others += choice->method == first->method &&
			  !strcmp(choice->why ?: "", first->why ?: "");
	if (!others)
		return xstrdup(batch->targets[index]->name);
	return xasprintf("%s and %zu more", batch->targets[index]->name, others);
}

/* Each reason is given once in a run. */
static int report_choice(const struct batch *batch, size_t index)
{
	struct method_set *set = batch->set;
	const struct choice *choice = &batch->choices.items[index];
	const struct method_ops *method = choice->method;
	bool only_means = method == method_named(METHOD_STATS);
	AUTO_FREE char *lacking = only_means ? beyond_means(set->config) : NULL;
	const char *why = choice->why ?: lacking ? "leave out 'method stats' for more" : NULL;
	size_t said = set->said.count;
	AUTO_FREE char *names = NULL;

	if (why)
		notes_add(&set->said, NOTE_FALLBACK, "%s: %s", method ? method->name : "", why);
	if (set->said.count == said)
		return 0;
	names = name_alike(batch, index);
	if (!method)
		return step_down(set->config, "cannot measure %s: %s", names, why);
	if (!only_means)
		return step_down(set->config, "estimating the cost of %s from samples: %s", names,
				 why);
	return step_down(set->config,
			 "measuring %s by %s, which gives only runs and mean time%s%s%s: %s", names,
			 method->name, lacking ? " (no " : "", lacking ?: "", lacking ? ")" : "",
			 why);
}

static int choose(struct batch *batch, size_t count)
{
	const struct method_config *config = batch->set->config;
	bool single_runs = config->traces || config->within_fd >= 0;
	bool is_bpf = batch->targets[0]->kind->code == CODE_BPF;
	AUTO_FREE char *names = NULL;
	bool any = false;
	int err = 0;

	for_each_dimension(by)
		batch->set->chooser.wants_samples |= sample_slices_wanted(config, by);
	batch->set->chooser.needs_samples = sample_slices_of_code(config);
	if (is_bpf && config->method != METHOD_STATS)
		err = caps_require(NEED_BPF | NEED_PERFMON, "probing a BPF program");
	for (size_t i = 0; !err && i < count; i++) {
		*vec_push(&batch->choices) =
			choose_method(&batch->set->chooser, batch->targets[i],
				      single_runs && is_bpf ? METHOD_FENTRY : config->method);
		any |= batch->choices.items[i].method != NULL;
	}
	if (!err && !any) {
		names = name_alike(batch, 0);
		return log_err(-ENOTSUP, "cannot measure %s%s: %s", names,
			       single_runs ? " run by run" : "", batch->choices.items->why);
	}
	for (size_t i = 0; !err && i < count; i++)
		err = report_choice(batch, i);
	return err;
}

static int adopt(struct method_set *set, struct method *method)
{
	*vec_push(&set->methods) = method;
	if (waits_add(set->epoll_fd, method->fd))
		return log_err(-errno, "cannot wait for the %s method: %m", method->ops->name);
	return 0;
}

int method_set_open(struct method_set *set, const struct method_ops *ops, struct method **out)
{
	vec_for(method, &set->methods) {
		*out = *method;
		if ((*method)->ops == ops)
			return 0;
	}
	return method_open(ops, set->config, out) ?: adopt(set, *out);
}

int method_set_try_first(struct method_set *set, const struct method_ops *ops,
			 const struct targets *targets, char **why)
{
	AUTO(method_freep) struct method *method = NULL;
	int err = method_open(ops, set->config, &method);

	*why = err ? NULL : ops->try_first(method, targets);
	return err || *why ? err : adopt(set, take_ptr(method));
}

#define UNLIMITED \
	"the budget does not limit what method %s costs; only fentry and uprobes keep to it"

static bool is_unlimited(const struct method_set *set, const struct method_ops *ops)
{
	return set->config->budget && !(ops->abilities & ABILITY_BUDGET);
}

static int report_unlimited(struct method_set *set, const struct method_ops *ops)
{
	size_t said = set->said.count;

	if (is_unlimited(set, ops))
		notes_add(&set->said, NOTE_NO_BUDGET, "%s", ops->name);
	return set->said.count > said ? step_down(set->config, UNLIMITED, ops->name) : 0;
}

static int attach(const struct batch *batch, const struct method_ops *ops)
{
	struct method *method = NULL;

	vec_for(choice, &batch->choices) {
		struct target *target = batch->targets[choice - batch->choices.items];
		int err = choice->method != ops || method
				  ? 0
				  : method_set_open(batch->set, ops, &method);

		if (err)
			return err;
		if (choice->method != ops)
			continue;
		if (choice->why)
			notes_add(&target->notes, NOTE_FALLBACK, "%s: %s", ops->fallback,
				  choice->why);
		if (is_unlimited(batch->set, ops))
			notes_add(&target->notes, NOTE_NO_BUDGET, UNLIMITED, ops->name);
		ops->add_target(method, target);
	}
	if (!method)
		return 0;
	return report_unlimited(batch->set, ops) ?: method_call(method, attach)
		       ?: batch->set->started_ns ? method_call(method, start)
						 : 0;
}

int method_set_add(struct method_set *set, struct target *const *targets, size_t count)
{
	AUTO(batch_clear) struct batch batch = { .set = set, .targets = targets };
	int err = count && !set->only ? choose(&batch, count) : 0;

	for (size_t i = 0; set->only && i < count; i++)
		vec_push(&batch.choices)->method = set->only;
	if (set->only)
		return attach(&batch, set->only);
	for (enum method_id id = METHOD_END - 1; !err && id != METHOD_AUTO; id--)
		err = attach(&batch, method_named(id));
	for (size_t i = 0; i < count; i++) {
		if (err)
			method_set_remove(set, targets[i]);
		if (err || !batch.choices.items[i].method)
			*vec_push(&set->refusals) = (struct refusal){
				targets[i],
				xstrdup(err ? log_last_error() : batch.choices.items[i].why)
			};
	}
	return err;
}

void method_set_remove(struct method_set *set, const struct target *target)
{
	vec_for(method, &set->methods) {
		if ((*method)->ops->remove_target)
			(*method)->ops->remove_target(*method, target);
	}
	vec_for(refusal, &set->refusals) {
		if (refusal->target != target)
			continue;
		free(refusal->why);
		vec_erase(&set->refusals, refusal);
		return;
	}
}

int method_set_start(struct method_set *set)
{
	int err = 0;

	vec_for(method, &set->methods)
		err = err ?: method_call(*method, start);
	set->started_ns = clock_now_ns();
	return err;
}

int method_set_service(struct method_set *set)
{
	int err = 0;

	vec_for(method, &set->methods)
		err = method_call(*method, service) ?: err;
	return err;
}

bool method_set_finished(const struct method_set *set)
{
	bool finished = false;

	vec_for(method, &set->methods) {
		if (!(*method)->ops->finished)
			continue;
		if (!(*method)->ops->finished(*method))
			return false;
		finished = true;
	}
	return finished;
}

void method_set_stop(struct method_set *set)
{
	set->stopped_ns = clock_now_ns();
	vec_for(method, &set->methods) {
		if ((*method)->ops->stop)
			(*method)->ops->stop(*method);
	}
}

__u64 method_set_elapsed_ns(const struct method_set *set)
{
	return set->started_ns ? (set->stopped_ns ?: clock_now_ns()) - set->started_ns : 0;
}

/* One count in any target proves the counter for all of them. */
static void prove_counters(struct metric_set *metrics, const struct snapshot *snapshot)
{
	vec_for(series, &snapshot->series) {
		vec_for(reading, &series->readings) {
			if (reading->metric->unproven && reading->tally.sum)
				metrics->items[metric_set_find(metrics, reading->metric->name)]
					.unproven = false;
		}
	}
}

/* Adds what holds for a program under some methods only. */
static void qualify(struct series *series)
{
	bool is_sampled = series->method == method_named(METHOD_SAMPLE)->name;

	/* Statistics have counted from the moment that it was loaded. */
	if (series->target->late && series->method != method_named(METHOD_STATS)->name)
		notes_add(&series->notes, NOTE_LATE_ATTACH, PROG_LATE_NOTE);
	if (!is_sampled && !series->run_cnt && !series->error &&
	    notes_have(&series->target->notes, NOTE_TAIL_CALL_TARGET))
		series->error = xstrdup(PROG_IN_ARRAY_NOTE);
	vec_for(reading, &series->readings) {
		bool stood_still = !is_sampled && reading->tally.count && !reading->tally.sum;

		if (!reading->error && reading->metric->on_core_pmu &&
		    prog_stops_pmu(series->target, stood_still))
			reading->error = xstrdup(PROG_STOPS_PMU_ERROR);
	}
}

struct snapshot method_set_new_snapshot(const struct method_set *set)
{
	return (struct snapshot){ .taken_ns = clock_read_ns(CLOCK_REALTIME),
				  .elapsed_ns = method_set_elapsed_ns(set) };
}

int method_set_read(struct method_set *set, struct snapshot *snapshot)
{
	const struct metric_set *metrics = &set->config->metrics;
	int err = 0;

	vec_for(method, &set->methods)
		err = err ?: method_call(*method, read, snapshot);
	vec_for(series, &snapshot->series)
		qualify(series);
	prove_counters(&set->config->metrics, snapshot);
	snapshot_scale(snapshot);
	vec_for(refusal, &set->refusals) {
		struct series *series =
			snapshot_add(snapshot, refusal->target,
				     method_for(refusal->target->kind, set->config->method)->name);

		series->error = xstrdup(refusal->why);
		for (size_t i = 0; i < metrics->count; i++) {
			if (!metric_is_optional(metrics, i))
				series_add(series, &metrics->items[i]);
		}
	}
	return err;
}

void method_set_clear(struct method_set *set)
{
	while (set->methods.count)
		method_free(set->methods.items[--set->methods.count]);
	vec_free(&set->methods);
	vec_for(refusal, &set->refusals)
		free(refusal->why);
	vec_free(&set->refusals);
	notes_clear(&set->said);
	chooser_clear(&set->chooser);
	*set = (struct method_set){ .config = set->config, .epoll_fd = set->epoll_fd };
}
