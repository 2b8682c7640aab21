// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/complete.h"

/* How far the line has come. */
struct position {
	const char *object;
	int command; /* -1 until it is known */
	bool after_help;
	const struct option_spec *option; /* whose value is next */
	const struct keyword *keyword; /* likewise */
	size_t values_left;
	__u64 seen;
};

static void offer(struct completion *completion, const char *word, const char *summary)
{
	vec_for(known, &completion->candidates) {
		if (!strcmp(known->word, word))
			return;
	}
	*vec_push(&completion->candidates) = (struct candidate){ word, summary };
}

static void offer_choices(struct completion *completion, const char *const *choices,
			  unsigned int mask)
{
	for (unsigned int i = 0; choices && choices[i]; i++) {
		if (mask & BIT(i))
			offer(completion, choices[i], NULL);
	}
}

static const struct option_spec *option_awaiting_value(const char *word)
{
	for (const struct option_spec *option = options; option < options + OPTION_COUNT;
	     option++) {
		if (option->value && (!strcmp(word, option->name) ||
				      (option->letter && word[1] == option->letter && !word[2])))
			return option;
	}
	return NULL;
}

static void advance(struct position *at, const char *word)
{
	int id = at->command < 0 ? -1 : grammar_find_keyword(word, commands[at->command].keywords);

	if (at->option) {
		at->option = NULL;
	} else if (word[0] == '-' && word[1]) {
		at->option = option_awaiting_value(word);
	} else if (at->values_left) {
		at->values_left--;
	} else if (!at->object && !strcmp(word, "help")) {
		at->after_help = true;
	} else if (at->command < 0) {
		at->object = at->object ?: word;
		at->command = grammar_find_command(at->object, word);
	} else if (id >= 0) {
		at->keyword = &keywords[id];
		at->values_left = keyword_value_count(at->keyword);
		at->seen |= BIT(id);
	}
}

static void offer_commands(struct completion *completion, const char *object)
{
	for (const struct command_spec *command = commands; command < commands + CMD_COUNT;
	     command++) {
		if (!object)
			offer(completion, command->object, command->verb ? NULL : command->summary);
		else if (command->verb && !strcmp(command->object, object))
			offer(completion, command->verb, command->summary);
	}
}

static void offer_values(struct completion *completion, const struct position *at)
{
	if (at->values_left < keyword_value_count(at->keyword) &&
	    at->keyword != &keywords[KEY_SPAN])
		return;
	offer_choices(completion, at->keyword->choices,
		      command_choices(&commands[at->command], at->keyword));
	completion->more = at->keyword->source;
	if (at->keyword == &keywords[KEY_SORT])
		offer(completion, "name", NULL);
	if (at->keyword == &keywords[KEY_ABOVE])
		offer(completion, "gap", NULL);
	if (at->keyword == &keywords[KEY_PID])
		offer(completion, "all", NULL);
}

static void offer_words(struct completion *completion, const struct position *at,
			const char *partial)
{
	const struct command_spec *command = &commands[at->command];
	bool takes_files = command->funcs || command->max_words;

	if (at->command == CMD_COMPLETION) {
		offer_choices(completion, shell_names, ~0U);
		return;
	}
	for (size_t id = 0; id < KEY_COUNT; id++) {
		if (command->keywords & BIT(id) && (keywords[id].repeats || !(at->seen & BIT(id))))
			offer(completion, keywords[id].word, keywords[id].summary);
	}
	if (command->max_metrics)
		completion->more = VALUE_METRIC;
	if (takes_files && (!command->max_metrics || strpbrk(partial, "./~")))
		completion->more = VALUE_FILE;
}

void complete_line(char *const *words, size_t count, const char *partial,
		   struct completion *completion)
{
	struct position at = { .command = -1 };

	for (size_t i = 0; i < count; i++) {
		if (!strcmp(words[i], "--")) {
			completion->more = i + 1 == count ? VALUE_COMMAND : VALUE_FILE;
			return;
		}
		advance(&at, words[i]);
	}
	if (at.option == &options[OPTION_FORMAT]) {
		offer_choices(completion, format_names,
			      at.command < 0 ? ~0U : command_formats(&commands[at.command]));
	} else if (at.option) {
		completion->more = VALUE_FILE;
	} else if (*partial == '-') {
		for (size_t i = 0; i < OPTION_COUNT; i++)
			offer(completion, options[i].name, options[i].summary);
	} else if (at.values_left) {
		offer_values(completion, &at);
	} else if (at.command < 0) {
		offer_commands(completion, at.object);
	} else if (!at.after_help) {
		offer_words(completion, &at, partial);
	}
}

void completion_clear(struct completion *completion)
{
	vec_free(&completion->candidates);
}
