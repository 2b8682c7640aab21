// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/args.h"

#include <errno.h>

#include "cli/parse.h"
#include "base/text.h"

struct parser {
	struct args *args;
	const struct command_spec *command;
	char *name; /* of the command */
	const char *const *next;
	const char *const *end;
	__u64 seen; /* keywords */
	const char *const *after_func; /* a word here may be one more GLOB of `kernel ... func` */
};

static int unknown_command(const struct words *words)
{
	const char *object = words->items[0];
	const char *verb = words->count > 1 ? words->items[1] : NULL;
	struct text_hint object_hint = { .word = object };
	struct text_hint verb_hint = { .word = verb ?: "" };
	const char *verbs[CMD_COUNT + 1] = {};
	AUTO_FREE char *all = NULL;
	AUTO_FREE char *remedy = NULL;
	size_t count = 0;

	for (size_t i = 0; i < CMD_COUNT; i++) {
		text_hint_offer(&object_hint, commands[i].object);
		if (commands[i].verb && !strcmp(commands[i].object, object)) {
			verbs[count++] = commands[i].verb;
			text_hint_offer(&verb_hint, commands[i].verb);
		}
	}
	if (!count)
		return unknown_word("command", object, object_hint.best, "see 'bpfprof help'");
	all = grammar_join(verbs, ~0U, ", ");
	remedy = xasprintf("after '%s' comes one of %s", object, all);
	if (!verb)
		return log_err(-EUSAGE, "the command is not complete; %s", remedy);
	return unknown_word("command", verb, verb_hint.best, remedy);
}

static int command_of(const char *const *words, size_t count)
{
	return count ? grammar_find_command(words[0], count > 1 ? words[1] : NULL) : -1;
}

static int parse_keyword(struct parser *parser, enum keyword_id id)
{
	const struct keyword *keyword = &keywords[id];
	const char *const *values = parser->next;
	size_t count = keyword_value_count(keyword);

	if (parser->seen & BIT(id) && !keyword->repeats && count &&
	    (id != KEY_METHOD || parser->args->command != CMD_SERVE))
		return log_err(-EUSAGE, "'%s' is given twice; keep one", keyword->word);
	parser->seen |= BIT(id);
	if ((size_t)(parser->end - values) < count || (count && !*values[0]))
		return log_err(-EUSAGE, "'%s' needs a value: %s %s", keyword->word, keyword->word,
			       keyword->values);
	parser->next += count;
	if (id == KEY_FUNC && args_name_kernel(parser->args))
		parser->after_func = parser->next;
	return keyword_apply(id, values, parser->args);
}

static int add_metric(const struct parser *parser, const struct metric *metric)
{
	struct metric_set *set = &parser->args->metrics;

	if (metric->source == METRIC_EXACT && parser->args->command != CMD_PROG_BENCH)
		return log_err(-EUSAGE, "%s is counted in an object file; use 'prog bench FILE %s'",
			       metric->name, metric->name);
	if (metric_set_add(set, metric) || set->count > parser->command->max_metrics)
		return log_err(-EUSAGE, "'%s' takes at most %zu metric%s; leave out '%s'",
			       parser->name, parser->command->max_metrics,
			       parser->command->max_metrics > 1 ? "s" : "", metric->name);
	return 0;
}

static int reject_word(const struct parser *parser, const char *word)
{
	const struct command_spec *command = parser->command;
	AUTO_FREE char *remedy = NULL;
	struct text_hint hint = { .word = word };

	for_each_dimension(by) {
		if (dimensions[by].only_for && !strcmp(word, dimensions[by].keyword) &&
		    command->keywords & BIT(KEY_HIST))
			return log_err(-EUSAGE, "'%s' does not take '%s': '%s' is for %s",
				       parser->name, word, word, dimensions[by].only_for);
	}
	if (grammar_find_keyword(word, ~0ULL) >= 0)
		return log_err(-EUSAGE, "'%s' does not take '%s'; see 'bpfprof help %s'",
			       parser->name, word, parser->name);
	for (size_t i = 0; i < KEY_COUNT; i++) {
		if (command->keywords & BIT(i))
			text_hint_offer(&hint, keywords[i].word);
	}
	for (const struct metric_def *def = metric_defs; command->max_metrics && def->name; def++)
		text_hint_offer(&hint, def->name);
	remedy = xasprintf("%ssee 'bpfprof help %s'%s",
			   command->funcs ? "write a function as BINARY:FUNCTION, or "
			   : args_name_kernel(parser->args) ? "put 'func' before a function, or "
							    : "",
			   parser->name, command->max_metrics ? " and 'bpfprof metric list'" : "");
	return unknown_word(command->max_metrics ? "metric or keyword" : "word", word, hint.best,
			    remedy);
}

static int parse_word(struct parser *parser)
{
	const struct command_spec *command = parser->command;
	const char *word = *parser->next++;
	int id = grammar_find_keyword(word, command->keywords);
	struct metric_set list = {};
	int err;

	if (id >= 0)
		return parse_keyword(parser, id);
	err = command->max_metrics ? metric_parse_list(word, &list) : -ENOENT;
	for (size_t i = 0; !err && i < list.count; i++)
		err = add_metric(parser, &list.items[i]);
	if (err != -ENOENT)
		return err;
	if (command->funcs && strchr(word, ':'))
		return func_selector_parse(word, vec_push(&parser->args->funcs));
	if (grammar_find_keyword(word, ~0ULL) < 0 && parser->after_func == parser->next - 1) {
		parser->after_func++;
		return keyword_apply(KEY_FUNC, &word, parser->args);
	}
	if (parser->args->words.count == command->max_words)
		return reject_word(parser, word);
	*vec_push(&parser->args->words) = word;
	return 0;
}

static int check_operands(const struct parser *parser)
{
	const struct command_spec *command = parser->command;
	const struct args *args = parser->args;
	bool has_user_code = args->funcs.count || args->spans.count;

	if (args_name_kernel(args) && !args->subprogs.count)
		return log_err(-EUSAGE, "'%s' needs a function: func GLOB, as in func 'vfs_*'",
			       parser->name);
	if (command->needs_prog && !args->progs.count)
		return log_err(
			-EUSAGE,
			"'%s' needs a program: id ID, tag TAG, name GLOB, pinned PATH, type TYPE, dev IFACE, owner PID or all",
			parser->name);
	if (command->funcs == MUST_HAVE && !has_user_code)
		return log_err(-EUSAGE, "'%s' needs a function: BINARY:FUNCTION, as in libc:malloc",
			       parser->name);
	if (args->words.count < command->min_words)
		return log_err(-EUSAGE, "'%s' needs %s", parser->name, command->operands);
	if (args->argv && !command->takes_command)
		return log_err(-EUSAGE, "'%s' runs no command; leave out '--' and what follows",
			       parser->name);
	if (args->argv && !args->argv[0])
		return log_err(-EUSAGE, "nothing follows '--'; give a command, or leave it out");
	if (parser->seen & BIT(KEY_PID) && !has_user_code && !args->within.text &&
	    !args_name_kernel(args))
		return log_err(
			-EUSAGE, "'pid' applies to user functions; name one%s",
			command->funcs
				? ", or leave it out"
				: " with 'within', or profile all processes with 'by_process'");
	if (args->budget && args->within.text)
		return log_err(
			-EUSAGE,
			"'within' needs every call probed, which 'budget' would stop; leave one out");
	if (args->view.group_owner && (args->view.by[BY_CALLEE] || args->view.by[BY_MAP]))
		return log_err(
			-EUSAGE,
			"by_callee and by_map split one program's cost; leave out 'group owner', and select with 'owner'");
	if (args->view.group_owner &&
	    (args->view.hist || args->view.by[BY_RET] || args->subprogs.count))
		return log_err(
			-EUSAGE,
			"'group owner' adds up whole programs of any type, so it has no 'hist', 'by_ret' or 'func'; leave one out");
	if (!(command_formats(command) & BIT(args->format))) {
		AUTO_FREE char *names = grammar_join(format_names, command_formats(command), ", ");

		return log_err(-EUSAGE, "'%s' cannot print %s; its formats are %s", parser->name,
			       format_names[args->format], names);
	}
	if (command->keywords & BIT(KEY_STACK) && !args->stack && !args->inside &&
	    (args->format == FORMAT_FOLDED || args->format == FORMAT_SVG ||
	     args->format == FORMAT_PPROF))
		return log_err(-EUSAGE, "the format %s shows stacks; add 'stack' or 'inside'",
			       format_names[args->format]);
	return 0;
}

static int settle_metrics(const struct parser *parser)
{
	struct args *args = parser->args;
	struct metric above;

	if (parser->command->max_metrics)
		metric_set_default(&args->metrics);
	if (*args->view.sort_metric && metric_set_find(&args->metrics, args->view.sort_metric) < 0)
		return log_err(-EUSAGE,
			       "'sort' needs %s, which is not measured; add it to the metrics",
			       args->view.sort_metric);
	if (!*args->above_metric)
		return 0;
	return metric_parse(args->above_metric, &above) ?: add_metric(parser, &above);
}

static int parse_command(const struct words *words, struct args *args)
{
	const struct command_spec *command = &commands[args->command];
	AUTO_FREE char *name = command_name(command);
	struct parser parser = { .args = args, .command = command, .name = name };
	int err = 0;

	if (words) {
		parser.next = words->items + (command->verb ? 2 : 1);
		parser.end = words->items + words->count;
	}
	while (!err && parser.next != parser.end)
		err = parse_word(&parser);
	return err ?: check_operands(&parser) ?: settle_metrics(&parser);
}

/* `help CMD`, `CMD help` and `CMD --help` are one request. */
static bool parse_help(const struct words *words, struct args *args)
{
	size_t count = words->count;
	bool leads = count && !strcmp(words->items[0], "help");
	int topic = count ? command_of(words->items + leads, count - leads) : -1;
	size_t after = topic >= 0 && commands[topic].verb ? 2 : 1;
	bool follows = count == after + 1 && !strcmp(words->items[after], "help");

	if (args->command != CMD_HELP && !leads && !follows)
		return false;
	args->command = CMD_HELP;
	args->help_for = topic < 0 ? CMD_HELP : topic;
	return true;
}

static void words_clear(struct words *words)
{
	vec_free(words);
}

int args_parse(int argc, char **argv, struct args *args)
{
	AUTO(words_clear) struct words words = {};
	int command;
	int err;

	*args = (struct args){ .command = CMD_COUNT };
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		text_append(&args->line, " ", argv[i]);
	err = options_parse(argc, argv, args, &words);
	if (err || parse_help(&words, args) || args->command == CMD_VERSION)
		return err;
	if (!words.count)
		return log_err(-EUSAGE, "no command is given; see 'bpfprof help'");
	if (bpftool_parse(&words, args))
		return parse_command(NULL, args);
	command = command_of(words.items, words.count);
	if (command < 0)
		return unknown_command(&words);
	args->command = command;
	return parse_command(&words, args);
}

void args_clear(struct args *args)
{
	free(args->line);
	vec_for(func, &args->funcs)
		free(func->binary);
	vec_for(span, &args->spans) {
		free(span->points[0].binary);
		free(span->points[1].binary);
	}
	vec_free(&args->spans);
	free(take_ptr(args->within.binary));
	vec_free(&args->funcs);
	vec_free(&args->excepts);
	vec_free(&args->progs);
	vec_free(&args->subprogs);
	vec_free(&args->words);
	vec_free(&args->with);
	vec_free(&args->objects);
	vec_free(&args->settings);
	vec_free(&args->map_sizes);
	vec_free(&args->ctx_fields);
}
