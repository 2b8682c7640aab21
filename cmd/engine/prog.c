// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/prog.h"

#include <errno.h>

#include "host/caps.h"
#include "method/fentry/fentry.h"
#include "engine/prog_choice.h"
#include "engine/refused.h"
#include "method/sample/sample.h"

/* One call's targets, each with its method. */
struct plan {
	struct prog_methods *methods;
	struct probe_config *config;
	struct probes *probes;
	struct target *const *targets;
	VEC(struct prog_choice) choices;
	size_t measured;
};

static void plan_clear(struct plan *plan)
{
	vec_for(choice, &plan->choices)
		free(choice->why);
	vec_free(&plan->choices);
}

static void append_word(char **list, const char *word)
{
	AUTO_FREE char *earlier = *list;

	*list = xasprintf("%s%s%s", earlier ?: "", earlier ? ", " : "", word);
}

/* What was asked for that `stats` cannot give, or NULL. */
static char *beyond_stats(const struct probe_config *config)
{
	char *list = NULL;

	for (size_t i = 0; !config->metrics.defaulted && i < config->metrics.count; i++) {
		const struct metric *metric = &config->metrics.items[i];

		if (metric->source != METRIC_TIME && metric->source != METRIC_RUNS)
			append_word(&list, metric->name);
	}
	if (config->by[BY_CPU])
		append_word(&list, "per_cpu");
	if (config->by[BY_RET])
		append_word(&list, "by_ret");
	if (config->every > 1)
		append_word(&list, "every");
	return list;
}

static bool are_alike(const struct prog_choice *a, const struct prog_choice *b)
{
	return a->method == b->method && !strcmp(a->why ?: "", b->why ?: "");
}

/* "NAME and 3 more", for the targets that share this one's method and reason. */
static char *name_alike(const struct plan *plan, size_t index)
{
	size_t others = 0;

	for (size_t i = index + 1; i < plan->choices.count; i++)
		others += are_alike(&plan->choices.items[i], &plan->choices.items[index]);
	if (!others)
		return xstrdup(plan->targets[index]->name);
	return xasprintf("%s and %zu more", plan->targets[index]->name, others);
}

static int report_choice(const struct plan *plan, size_t index)
{
	const struct prog_choice *choice = &plan->choices.items[index];
	AUTO_FREE char *lacking =
		choice->method == METHOD_STATS ? beyond_stats(plan->config) : NULL;
	const char *why = choice->why ?: lacking ? "leave out 'method stats' for more" : NULL;
	const char *method = prog_method_name(choice->method);
	size_t said = plan->methods->said.count;
	AUTO_FREE char *names = NULL;

	if (why)
		notes_add(&plan->methods->said, NOTE_FALLBACK, "%s: %s", method, why);
	if (plan->methods->said.count == said)
		return 0;
	names = name_alike(plan, index);
	if (choice->method == METHOD_AUTO)
		return probe_step_down(plan->config, "cannot measure %s: %s", names, why);
	if (choice->method == METHOD_SAMPLE)
		return probe_step_down(plan->config, "estimating the cost of %s from samples: %s",
				       names, why);
	return probe_step_down(
		plan->config,
		"measuring %s by stats, which gives only runs and mean time%s%s%s: %s", names,
		lacking ? " (no " : "", lacking ?: "", lacking ? ")" : "", why);
}

static int choose(struct plan *plan, size_t count)
{
	const struct probe_config *config = plan->config;
	bool single_runs = config->trace_fd >= 0 || config->within_fd >= 0;
	enum method_id wanted = single_runs ? METHOD_FENTRY : config->method;
	AUTO_FREE char *names = NULL;
	bool any = false;
	int err = 0;

	if (single_runs && config->method != METHOD_AUTO && config->method != METHOD_FENTRY)
		return log_err(-EUSAGE, "only fentry sees single runs; leave out 'method %s'",
			       prog_method_name(config->method));
	if (wanted != METHOD_STATS)
		err = caps_require(NEED_BPF | NEED_PERFMON, "probing a BPF program");
	for (size_t i = 0; !err && i < count; i++) {
		*vec_push(&plan->choices) = prog_choose(plan->methods, plan->targets[i], wanted);
		any |= plan->choices.items[i].method != METHOD_AUTO;
	}
	if (!err && !any && count) {
		names = name_alike(plan, 0);
		return log_err(-ENOTSUP, "cannot measure %s%s: %s", names,
			       single_runs ? " run by run" : "", plan->choices.items->why);
	}
	for (size_t i = 0; !err && i < count; i++)
		err = report_choice(plan, i);
	return err;
}

static int need_stats(struct prog_methods *methods)
{
	int err = methods->stats ? 0 : stats_open(&methods->stats);
	AUTO_FREE char *why = err ? stats_explain(err) : NULL;

	return err ? log_err(err, "%s", why) : 0;
}

int prog_methods_start_stats(struct prog_methods *methods)
{
	int err = need_stats(methods);

	if (!err)
		stats_count_from_load(methods->stats);
	return err;
}

static int open_stats(struct plan *plan)
{
	struct prog_methods *methods = plan->methods;
	VEC(struct target *) targets = {};
	VEC(const char *) reasons = {};
	int err = 0;

	vec_for(choice, &plan->choices) {
		if (choice->method != METHOD_STATS)
			continue;
		*vec_push(&targets) = plan->targets[choice - plan->choices.items];
		*vec_push(&reasons) = choice->why;
	}
	if (targets.count)
		err = need_stats(methods)
			      ?: stats_probe_open(methods->stats, plan->config, targets.items,
						  targets.count, reasons.items, plan->probes);
	plan->measured += targets.count;
	vec_free(&targets);
	vec_free(&reasons);
	return err;
}

static int open_sample(struct plan *plan)
{
	VEC(struct target *) targets = {};
	int err = 0;

	vec_for(choice, &plan->choices) {
		struct target *target = plan->targets[choice - plan->choices.items];

		if (choice->method != METHOD_SAMPLE)
			continue;
		*vec_push(&targets) = target;
		if (choice->why)
			notes_add(&target->notes, NOTE_FALLBACK, "estimated from samples: %s",
				  choice->why);
	}
	if (targets.count)
		err = sample_probe_open(plan->config, targets.items, targets.count, plan->probes);
	plan->measured += targets.count;
	vec_free(&targets);
	return err;
}

static int open_fentry(struct plan *plan)
{
	struct prog_methods *methods = plan->methods;
	VEC(struct fentry_target) targets = {};
	size_t attached = 0;
	int err = 0;

	vec_for(choice, &plan->choices) {
		if (choice->method == METHOD_FENTRY)
			*vec_push(&targets) =
				(struct fentry_target){ plan->targets[choice - plan->choices.items],
							choice->arg_count };
	}
	if (targets.count && !methods->counters)
		err = fentry_counters_open(plan->config, &methods->counters);
	if (targets.count && !err)
		err = fentry_probe_open(plan->config, methods->counters, targets.items,
					targets.count, plan->probes, &attached);
	plan->measured += attached;
	vec_free(&targets);
	return err;
}

static void add_refused(const struct plan *plan)
{
	enum method_id wanted =
		plan->config->method == METHOD_AUTO ? METHOD_FENTRY : plan->config->method;
	struct probe *refused = NULL;

	vec_for(choice, &plan->choices) {
		if (choice->method == METHOD_AUTO)
			refused_add(&refused, plan->config, plan->probes,
				    plan->targets[choice - plan->choices.items],
				    prog_method_name(wanted), choice->why);
	}
}

int prog_methods_open(struct prog_methods *methods, struct probe_config *config,
		      struct target *const *targets, size_t count, struct probes *probes)
{
	AUTO(plan_clear)
	struct plan plan = {
		.methods = methods, .config = config, .probes = probes, .targets = targets
	};
	/* Statistics lengthen the fentry probes, so they are on before those are calibrated. */
	int err = choose(&plan, count) ?: open_stats(&plan) ?: open_sample(&plan) ?: open_fentry(&plan);

	if (err)
		return err;
	add_refused(&plan);
	return plan.measured || !count ? 0 : log_err(-ENODATA, "nothing could be measured");
}

int prog_probes_open(struct probe_config *config, struct targets *targets, struct probes *probes)
{
	AUTO(prog_methods_freep) struct prog_methods *methods = prog_methods_new();

	return prog_methods_open(methods, config, targets->items, targets->count, probes);
}
