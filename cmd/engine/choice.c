// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/choice.h"

#include "base/text.h"
#include "method/fentry/fentry.h"
#include "method/fentry/try.h"
#include "method/kernel/kernel.h"
#include "method/sample/sample.h"
#include "method/stats.h"
#include "method/uprobe/uprobe.h"

/* Run-time statistics lengthen the fentry probes, so they are on before those are calibrated. */
const struct method_ops *const method_table[METHOD_COUNT] = {
	&stats_method, &sample_method, &fentry_method, &uprobe_method, &kernel_method,
};

const struct method_ops *method_named(enum method_id id)
{
	for (size_t i = 0; id != METHOD_AUTO && i < METHOD_COUNT; i++) {
		if (method_table[i]->id == id)
			return method_table[i];
	}
	return &fentry_method;
}

static const char *machine_refusal(struct chooser *chooser, const struct method_ops *method)
{
	size_t i = 0;

	while (method_table[i] != method)
		i++;
	if (!chooser->tried[i] && method->try_machine)
		chooser->refusals[i] = method->try_machine();
	chooser->tried[i] = true;
	return chooser->refusals[i];
}

static struct choice try_method(struct chooser *chooser, const struct method_ops *method,
				const struct target *target)
{
	char *why = xstrdup(machine_refusal(chooser, method)) ?: method->try_target(target);

	return (struct choice){ why ? NULL : method, why };
}

static bool can_sample(struct chooser *chooser, const struct target *target)
{
	struct choice choice = try_method(chooser, &sample_method, target);

	free(choice.why);
	return choice.method;
}

static struct choice choose_for_program(struct chooser *chooser, const struct target *target)
{
	bool subprog = target->kind == TARGET_SUBPROG;
	AUTO_FREE char *hazard = fentry_hazard(target);
	struct choice first;
	struct choice second;
	bool samples;

	if (!subprog && target_prog(target)->tail_call_target &&
	    !target_prog(target)->counted_in_caller && can_sample(chooser, target))
		return (struct choice){
			&sample_method,
			xstrdup("a tail call passes fentry and stats by; 'method fentry' measures only the runs that begin there")
		};
	first = try_method(chooser, &fentry_method, target);
	if (first.method || (hazard && !machine_refusal(chooser, &fentry_method)))
		return first;
	samples = subprog || (chooser->wants_samples && can_sample(chooser, target));
	second = try_method(chooser, samples ? &sample_method : &stats_method, target);
	if (second.why)
		text_append(&first.why, "; and ", second.why);
	free(second.why);
	return (struct choice){ second.method, first.why };
}

struct choice choose_method(struct chooser *chooser, const struct target *target,
			    enum method_id wanted)
{
	const struct method_ops *method = method_named(wanted);

	/* A kind of target that the keyword is not about has one method, which gives its own
	 * reasons. */
	for (size_t i = 0; !(method->kinds & 1U << target->kind) && i < METHOD_COUNT; i++) {
		if (method_table[i]->kinds & 1U << target->kind)
			return (struct choice){ .method = method_table[i] };
	}
	if (target->error)
		return (struct choice){ .why = xstrdup(target->error) };
	if (wanted == METHOD_SAMPLE)
		return (struct choice){ .method = method };
	return wanted == METHOD_AUTO ? choose_for_program(chooser, target)
				     : try_method(chooser, method, target);
}

void chooser_clear(struct chooser *chooser)
{
	for (size_t i = 0; i < METHOD_COUNT; i++)
		free(chooser->refusals[i]);
}
