// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/prog_choice.h"

#include "host/caps.h"
#include "method/fentry/try.h"
#include "method/sample/sampler.h"

char *prog_try_fentry(void)
{
	return fentry_try();
}

char *prog_try_read_value(void)
{
	return fentry_try_read_value();
}

char *prog_try_stats(void)
{
	AUTO(stats_freep) struct stats *stats = NULL;
	int err = stats_open(&stats);

	return err ? stats_explain(err) : NULL;
}

const char *prog_method_name(enum method_id method)
{
	static const char *const names[] = {
		[METHOD_AUTO] = "auto",
		[METHOD_FENTRY] = "fentry",
		[METHOD_STATS] = "stats",
		[METHOD_SAMPLE] = "sample",
	};

	return names[method];
}

static struct prog_choice choice_of(enum method_id method, char *why_not)
{
	return (struct prog_choice){ .method = why_not ? METHOD_AUTO : method, .why = why_not };
}

static struct prog_choice try_fentry(struct prog_methods *methods, const struct target *target)
{
	struct prog_choice choice;
	__u32 arg_count = 0;

	if (!methods->fentry_tried)
		methods->no_fentry = fentry_try();
	methods->fentry_tried = true;
	choice = choice_of(METHOD_FENTRY, xstrdup(methods->no_fentry) ?: fentry_hazard(target)
						  ?: fentry_try_target(target, &arg_count));
	choice.arg_count = arg_count;
	return choice;
}

static struct prog_choice try_stats(struct prog_methods *methods, const struct target *target)
{
	if (target->kind == TARGET_SUBPROG)
		return choice_of(
			METHOD_STATS,
			xstrdup("the kernel keeps no statistics for a subprogram; use 'method sample' or fentry"));
	if (!methods->stats_tried)
		methods->no_stats = prog_try_stats();
	methods->stats_tried = true;
	return choice_of(METHOD_STATS, xstrdup(methods->no_stats));
}

static struct prog_choice try_sample(const struct target *target)
{
	static const struct metric clock = { .source = METRIC_PERF,
					     .type = PERF_TYPE_SOFTWARE,
					     .config = { PERF_COUNT_SW_CPU_CLOCK } };
	AUTO_FREE char *missing = caps_missing(NEED_SYS_ADMIN);

	if (missing)
		return choice_of(METHOD_SAMPLE,
				 xasprintf("sampling needs %s; run as root", missing));
	return choice_of(METHOD_SAMPLE, xstrdup(sampler_refusal(target_prog(target)))
						?: counter_try(&clock, MODE_KERNEL));
}

static bool can_sample(const struct target *target)
{
	struct prog_choice choice = try_sample(target);

	free(choice.why);
	return choice.method == METHOD_SAMPLE;
}

static struct prog_choice choose_auto(struct prog_methods *methods, const struct target *target)
{
	bool subprog = target->kind == TARGET_SUBPROG;
	AUTO_FREE char *hazard = fentry_hazard(target);
	struct prog_choice first;
	struct prog_choice second;

	if (!subprog && target_prog(target)->tail_call_target && can_sample(target))
		return (struct prog_choice){
			.method = METHOD_SAMPLE,
			.why = xstrdup(
				"a tail call passes fentry and stats by; 'method fentry' measures only the runs that begin there")
		};
	first = try_fentry(methods, target);
	if (first.method == METHOD_FENTRY || (hazard && !methods->no_fentry))
		return first;
	second = subprog ? try_sample(target) : try_stats(methods, target);
	if (second.method == METHOD_AUTO) {
		AUTO_FREE char *no_fentry = first.why;

		first.why = xasprintf("%s; and %s", no_fentry, second.why);
		free(second.why);
	}
	first.method = second.method;
	return first;
}

struct prog_choice prog_choose(struct prog_methods *methods, const struct target *target,
			       enum method_id wanted)
{
	if (target->error)
		return choice_of(wanted, xstrdup(target->error));
	switch (wanted) {
	case METHOD_FENTRY:
		return try_fentry(methods, target);
	case METHOD_STATS:
		return try_stats(methods, target);
	case METHOD_SAMPLE:
		/* The method gives its own reasons, for all targets or for one. */
		return choice_of(METHOD_SAMPLE, NULL);
	default:
		return choose_auto(methods, target);
	}
}

enum method_id prog_methods_choose(struct prog_methods *methods, const struct target *target,
				   char **why)
{
	struct prog_choice choice = prog_choose(methods, target, METHOD_AUTO);

	*why = choice.why;
	return choice.method;
}

struct prog_methods *prog_methods_new(void)
{
	return xcalloc(1, sizeof(struct prog_methods));
}

void prog_methods_free(struct prog_methods *methods)
{
	if (methods->stats)
		stats_free(methods->stats);
	if (methods->counters)
		fentry_counters_free(methods->counters);
	notes_clear(&methods->said);
	free(methods->no_fentry);
	free(methods->no_stats);
	free(methods);
}
