// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `help`, from the grammar's tables. */
#include "cli/grammar.h"
#include "commands.h"
#include "format/table.h"

static const struct {
	const char *name;
	__u64 keywords;
	__u64 needed; /* those that a command must have for the group's name to stand for the rest
		       */
} groups[] = { { "RUN", KEYS_RUN, KEYS_RUN }, { "VIEW", KEYS_VIEW, KEYS_PLAIN_VIEW } };

static void print_usage(const struct command_spec *command, const char *name, FILE *out)
{
	__u64 rest = command->keywords & ~KEYS_PROG;

	fprintf(out, "Usage: bpfprof [OPTIONS] %s", name);
	if (command->operands)
		fprintf(out, " %s", command->operands);
	if (command->keywords & KEYS_PROG)
		fputs(command->needs_prog ? " PROG..." : " [PROG...]", out);
	if (command->funcs)
		fputs(command->funcs == MUST_HAVE ? " FUNC..." : " [FUNC...]", out);
	for (size_t id = 0; id < KEY_COUNT; id++) {
		for (size_t i = 0; rest & BIT(id) && i < ARRAY_SIZE(groups); i++) {
			if (groups[i].keywords & BIT(id) && !(groups[i].needed & ~rest)) {
				fprintf(out, " [%s]", groups[i].name);
				rest &= ~groups[i].keywords;
			}
		}
		if (rest & BIT(id))
			fprintf(out, " [%s%s%s]%s", keywords[id].word,
				keywords[id].values ? " " : "", keywords[id].values ?: "",
				keywords[id].repeats ? "..." : "");
	}
	if (command->max_metrics)
		fputs(command->max_metrics == 1 ? " [METRIC]" : " [METRIC...]", out);
	fputs(command->takes_command && command->keywords ? " [-- COMMAND...]\n" : "\n", out);
}

static void print_keywords(const struct command_spec *command, const char *title, __u64 mask,
			   struct output *output)
{
	struct table table = { .headless = true };

	if (mask)
		fprintf(output->file, "\n%s:\n", title);
	for (size_t id = 0; id < KEY_COUNT; id++) {
		const struct keyword *keyword = &keywords[id];
		AUTO_FREE char *choices =
			keyword->choices ? grammar_join(keyword->choices,
							command_choices(command, keyword), ", ")
					 : NULL;

		if (!(mask & BIT(id)))
			continue;
		table_left(&table, "  %s %s", keyword->word, keyword->values ?: "");
		table_left(&table, "%s%s%s", keyword->summary, choices ? ": " : "", choices ?: "");
		table_end_line(&table);
	}
	table_print(&table, output);
}

static void print_command(const struct command_spec *command, struct output *output)
{
	AUTO_FREE char *formats = grammar_join(format_names, command_formats(command), ", ");
	AUTO_FREE char *name = command_name(command);
	__u64 rest = command->keywords & ~KEYS_PROG;
	bool has_page = command->keywords || command_formats(command) & BIT(FORMAT_CSV);
	/* The three commands for kernel functions have one page. */
	const char *verb = strcmp(command->object, "kernel") ? command->verb : NULL;

	print_usage(command, name, output->file);
	fprintf(output->file, "\n%s: %s.\n", name, command->summary);
	print_keywords(command, "PROG (those of one kind add up, and different kinds narrow)",
		       command->keywords & KEYS_PROG, output);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (!(groups[i].needed & ~rest)) {
			print_keywords(command, groups[i].name, groups[i].keywords & rest, output);
			rest &= ~groups[i].keywords;
		}
	}
	print_keywords(command, "Keywords", rest, output);
	fputc('\n', output->file);
	if (command->funcs || command->keywords & BIT(KEY_WITHIN))
		fputs("FUNC is [BINARY]:GLOB, as in ./app:parse, libc:malloc or ':ns::Parser::*'.\n",
		      output->file);
	if (command->keywords & BIT(KEY_SPAN))
		fputs("POINT is [BINARY]:%PROVIDER:NAME for a USDT probe, or [BINARY]:FILE:LINE.\n",
		      output->file);
	if (command->keywords & (BIT(KEY_ARG) | BIT(KEY_BY + BY_ARG)))
		fputs("ARG is {N|NAME[.MEMBER]...}[:{s32|u32|s64|u64|ptr|str}], and N counts from 1.\n",
		      output->file);
	if (command->max_metrics)
		fputs("METRIC is cycles, instructions, time, or another from 'bpfprof metric list'.\n",
		      output->file);
	fprintf(output->file, "Formats: %s. See 'man bpfprof%s%s%s%s'.\n", formats,
		has_page ? "-" : "", has_page ? command->object : "", verb ? "-" : "", verb ?: "");
}

static void print_overview(struct output *output)
{
	struct table table = { .headless = true };

	fputs("Usage: bpfprof [OPTIONS] COMMAND ...\n\n"
	      "What one run of a BPF program, or one call of a function, costs.\n\nCommands:\n",
	      output->file);
	for (size_t i = 0; i < CMD_COUNT; i++) {
		AUTO_FREE char *name = command_name(&commands[i]);

		table_left(&table, "  %s", name);
		table_left(&table, "%s", commands[i].summary);
		table_end_line(&table);
	}
	table_print(&table, output);
	fputs("\nOptions:\n", output->file);
	for (const struct option_spec *option = options; option < options + OPTION_COUNT;
	     option++) {
		char letter[] = { '-', option->letter, ',', '\0' };

		table_left(&table, "  %3s %s %s", option->letter ? letter : "", option->name,
			   option->value ?: "");
		table_left(&table, "%s", option->summary);
		table_end_line(&table);
	}
	table_print(&table, output);
	fputs("\nExamples:\n"
	      "  bpfprof prog profile dev eth0 duration 10 by_ret\n"
	      "  bpfprof uprobe profile libc:malloc -- ls /\n"
	      "\nSee 'bpfprof help COMMAND' and 'man bpfprof'.\n",
	      output->file);
}

int cmd_help(const struct args *args, struct output *output)
{
	if (args->help_for == CMD_HELP)
		print_overview(output);
	else
		print_command(&commands[args->help_for], output);
	return STATUS_OK;
}
