// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/choice.h"

#include "base/text.h"
#include "method/fentry/try.h"
#include "target/prog/prog.h"

#define METHOD(id, word, ops, commands) extern const struct method_ops ops;
#include "cli/method_table.h"

static const struct method_ops *const method_table[METHOD_END] = {
#define METHOD(id, word, ops, commands) [id] = &(ops),
#include "cli/method_table.h"
};

const struct method_ops *method_named(enum method_id id)
{
	return method_table[id];
}

const struct method_ops *method_for(const struct target_kind *kind, enum method_id wanted)
{
	return method_table[wanted && method_table[wanted]->code == kind->code ? wanted
									       : kind->method];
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
	bool subprog = !target->kind->is_program;
	AUTO_FREE char *hazard = fentry_hazard(target);
	struct choice first;
	struct choice second;
	bool samples;

	if (chooser->needs_samples && can_sample(chooser, target))
		return (struct choice){ .method = &sample_method };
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
	const struct method_ops *method = method_for(target->kind, wanted);

	/* Such a method gives its own reasons, in the rows. */
	if (!method->try_target)
		return (struct choice){ .method = method };
	if (target->error)
		return (struct choice){ .why = xstrdup(target->error) };
	if (wanted == METHOD_SAMPLE)
		return (struct choice){ .method = method };
	return wanted == METHOD_AUTO && method->code == CODE_BPF
		       ? choose_for_program(chooser, target)
		       : try_method(chooser, method, target);
}

void chooser_clear(struct chooser *chooser)
{
	for (size_t i = 0; i < METHOD_END; i++)
		free(chooser->refusals[i]);
}
