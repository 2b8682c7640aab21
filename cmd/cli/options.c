// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Options, which may stand anywhere before "--". */
#include <ctype.h>

#include "cli/parse.h"
#include "base/text.h"

struct scan {
	struct args *args;
	char **next;
	char **end;
	bool help;
	bool version;
	int format; /* from --format, or -1 */
	bool json;
	int err;
};

static int apply(struct scan *scan, enum option_id id, const char *value)
{
	if (options[id].value && !value && scan->next < scan->end && strcmp(*scan->next, "--") != 0)
		value = *scan->next++;
	if (options[id].value && (!value || !*value))
		return log_err(-EUSAGE, "%s needs a value: %s %s", options[id].name,
			       options[id].name, options[id].value);
	if (!options[id].value && value)
		return log_err(-EUSAGE, "%s takes no value", options[id].name);
	scan->json |= id == OPTION_JSON || id == OPTION_PRETTY;
	scan->help |= id == OPTION_HELP;
	scan->version |= id == OPTION_VERSION;
	scan->args->pretty |= id == OPTION_PRETTY;
	scan->args->strict |= id == OPTION_STRICT;
	scan->args->debug |= id == OPTION_DEBUG;
	if (id == OPTION_OUTPUT)
		scan->args->output = value;
	if (id != OPTION_FORMAT || !value)
		return 0;
	scan->format = choice_parse("format", format_names, value);
	return scan->format < 0 ? scan->format : 0;
}

static int scan_long(struct scan *scan, const char *word)
{
	const char *equals = strchr(word, '=');
	AUTO_FREE char *name = xcheck(strndup(word, strcspn(word, "=")));
	struct text_hint hint = { .word = name };

	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		if (!strcmp(name, options[id].name))
			return apply(scan, id, equals ? equals + 1 : NULL);
		text_hint_offer(&hint, options[id].name);
	}
	if (grammar_find_keyword(name + 2, ~0ULL) >= 0)
		hint.best = name + 2;
	return unknown_word("option", name, hint.best, "see 'bpfprof help'");
}

static int scan_letters(struct scan *scan, const char *word)
{
	for (const char *letter = word + 1; *letter; letter++) {
		enum option_id id = 0;
		int err;

		while (options[id].letter != *letter) {
			if (++id == OPTION_COUNT)
				return unknown_word(
					"option", word, NULL,
					"see 'bpfprof help', or put '--' before COMMAND");
		}
		if (options[id].value)
			return apply(scan, id, letter[1] ? letter + 1 : NULL);
		err = apply(scan, id, NULL);
		if (err)
			return err;
	}
	return 0;
}

/* It goes on after an error, in silence, because a later -j decides how that error is printed. */
static void scan_option(struct scan *scan, const char *word)
{
	int err;

	if (scan->err) {
		scan->json |= !strcmp(word, "-j") || !strcmp(word, "-p") ||
			      !strcmp(word, "--json") || !strcmp(word, "--pretty");
		return;
	}
	err = word[1] == '-' ? scan_long(scan, word) : scan_letters(scan, word);
	scan->err = err;
}

int options_parse(int argc, char **argv, struct args *args, struct words *words)
{
	struct scan scan = { .args = args, .next = argv + 1, .end = argv + argc, .format = -1 };

	while (scan.next < scan.end && !args->argv) {
		const char *word = *scan.next++;

		/* "-" is standard input, and "-5" is a value, though a wrong one. */
		if (word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
			*vec_push(words) = word;
		else if (!strcmp(word, "--"))
			args->argv = scan.next;
		else
			scan_option(&scan, word);
	}
	args->format = scan.json ? FORMAT_JSON : FORMAT_TEXT;
	if (scan.err)
		return scan.err;
	if (scan.json && scan.format >= 0 && scan.format != FORMAT_JSON)
		return log_err(-EUSAGE,
			       "-j and -p ask for JSON, and --format for %s; give only one",
			       format_names[scan.format]);
	if (scan.format >= 0)
		args->format = scan.format;
	if (scan.help || scan.version)
		args->command = scan.help ? CMD_HELP : CMD_VERSION;
	return 0;
}
