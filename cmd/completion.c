// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `completion SHELL` prints a script, and `completion SHELL -- WORDS...` answers it. */
#include <net/if.h>

#include "bench/input/context.h"
#include "cli/complete.h"
#include "cli/parse.h"
#include "base/text.h"
#include "commands.h"
#include "cli/shell.h"
#include "perf/pmu.h"
#include "target/prog/prog.h"

struct answer {
	FILE *out;
	const char *partial;
	VEC(char *) given;
};

static void give(struct answer *answer, const char *word, const char *summary)
{
	if (strncmp(word, answer->partial, strlen(answer->partial)) != 0)
		return;
	vec_for(given, &answer->given) {
		if (!strcmp(*given, word))
			return;
	}
	*vec_push(&answer->given) = xstrdup(word);
	text_put(answer->out, word);
	if (summary) {
		fputc('\t', answer->out);
		text_put(answer->out, summary);
	}
	fputc('\n', answer->out);
}

static void give_metrics(struct answer *answer)
{
	AUTO(pmu_events_clear) struct pmu_events events = {};

	for (const struct metric_def *def = metric_defs; def->name; def++)
		give(answer, def->name, def->summary);
	pmu_list(PMU_ROOT, &events);
	vec_for(event, &events)
		give(answer, *event, NULL);
}

/* Without the privileges to see them, there are none to offer. */
static void give_programs(struct answer *answer, enum value_source source)
{
	AUTO(targets_clear) struct targets targets = {};
	enum log_level level = log_set_level(LOG_SILENT);

	prog_resolve(&(struct args){}, &targets);
	log_set_level(level);
	vec_for(item, &targets) {
		const struct target *target = *item;
		AUTO_FREE char *id = xasprintf("%u", target->id);

		if (source == VALUE_PROG_NAME)
			give(answer, target->name, target->type);
		else if (source == VALUE_PROG_TYPE)
			give(answer, target->type, NULL);
		else
			give(answer, source == VALUE_PROG_ID ? id : target->tag, target->name);
	}
}

static void give_interfaces(struct answer *answer)
{
	struct if_nameindex *interfaces = if_nameindex();

	if (!interfaces)
		return;
	for (const struct if_nameindex *interface = interfaces; interface->if_name; interface++)
		give(answer, interface->if_name, NULL);
	if_freenameindex(interfaces);
}

static void give_object_types(struct answer *answer)
{
	for (const struct prog_type *type = prog_type_choices; type->name; type++)
		give(answer, type->name, NULL);
}

static void give_context_fields(struct answer *answer)
{
	for (const struct context_field *field = context_fields; field->name; field++) {
		AUTO_FREE char *word = xasprintf("%s%c", field->name, field->elements ? '[' : '=');

		give(answer, word, NULL);
	}
}

static void answer_line(char *const *words, FILE *out)
{
	AUTO(completion_clear) struct completion completion = {};
	struct answer answer = { .out = out };
	size_t count = 0;

	while (words[count + 1])
		count++;
	answer.partial = words[count];
	complete_line(words, count, answer.partial, &completion);
	vec_for(candidate, &completion.candidates)
		give(&answer, candidate->word, candidate->summary);
	if (completion.more == VALUE_FILE || completion.more == VALUE_COMMAND)
		fprintf(out, "%s\n", completion.more == VALUE_FILE ? SHELL_FILES : SHELL_COMMANDS);
	else if (completion.more == VALUE_METRIC)
		give_metrics(&answer);
	else if (completion.more == VALUE_INTERFACE)
		give_interfaces(&answer);
	else if (completion.more == VALUE_OBJECT_TYPE)
		give_object_types(&answer);
	else if (completion.more == VALUE_CTX_FIELD)
		give_context_fields(&answer);
	else if (completion.more != VALUE_FREE)
		give_programs(&answer, completion.more);
	vec_for(given, &answer.given)
		free(*given);
	vec_free(&answer.given);
}

int cmd_completion(const struct args *args, struct output *output)
{
	int shell = choice_parse("shell", shell_names, args->words.items[0]);

	if (shell < 0)
		return shell;
	if (args->argv)
		answer_line(args->argv, output->file);
	else
		fputs(shell_scripts[shell], output->file);
	return STATUS_OK;
}
