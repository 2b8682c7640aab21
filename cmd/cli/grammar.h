/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The grammar, as tables. The parser, the help and the completion all read these. */
#pragma once

#include "cli/args.h"

#define BIT(n) (1ULL << (n))

/* The selectors come first, in the order of enum selector_kind. */
enum keyword_id {
	KEY_ID,
	KEY_TAG,
	KEY_NAME,
	KEY_PINNED,
	KEY_TYPE,
	KEY_DEV,
	KEY_OWNER,
	KEY_ALL,
	KEY_LISTEN,
	KEY_FUNC,
	KEY_EXCEPT,
	KEY_SPAN,
	KEY_WITHIN,
	KEY_PID,
	KEY_METHOD,
	KEY_EXIT,
	KEY_ABOVE,
	KEY_ARG,
	KEY_STACK,
	KEY_INSIDE,
	KEY_EVERY,
	KEY_BUDGET,
	KEY_GROUP,
	KEY_DATA_IN,
	KEY_CTX_IN,
	KEY_WITH,
	KEY_LIKE,
	KEY_SETUP,
	KEY_SET,
	KEY_MAP,
	KEY_PROG_TYPE,
	KEY_CTX,
	KEY_WARM,
	KEY_OBJECT,
	KEY_STAT,
	KEY_THRESHOLD,
	KEY_SAME_VERDICTS,
	KEY_DURATION,
	KEY_INTERVAL,
	KEY_HIST,
	KEY_BY, /* one for each dimension */
	KEY_BY_LAST = KEY_BY + DIMENSION_COUNT - 1,
	KEY_ZEROS,
	KEY_RAW,
	KEY_SORT,
	KEY_LIMIT,
	KEY_BY_FUNC,
	KEY_BY_LINE,
	KEY_COUNT,
};
_Static_assert(KEY_COUNT < 64, "a set of keywords is the bits of a __u64");

#define KEYS_PROG (BIT(KEY_ALL + 1) - 1)
#define KEYS_RUN (BIT(KEY_DURATION) | BIT(KEY_INTERVAL))
/* The breakdowns that programs have, and those that functions have. */
#define KEYS_BY_OF_PROGRAMS ((__u64)DIMENSIONS_OF_PROGRAMS << KEY_BY)
#define KEYS_BY_OF_CALLS ((__u64)DIMENSIONS_OF_CALLS << KEY_BY)
#define KEYS_PLAIN_VIEW (BIT(KEY_HIST) | (BIT(KEY_LIMIT + 1) - BIT(KEY_BY_LAST + 1)))
#define KEYS_VIEW (KEYS_PLAIN_VIEW | KEYS_BY_OF_PROGRAMS)
#define KEYS_CALL_VIEW (KEYS_PLAIN_VIEW | KEYS_BY_OF_CALLS)

/* Where the candidates for a value come from, besides a list of choices. */
enum value_source {
	VALUE_FREE,
	VALUE_FILE,
	VALUE_METRIC,
	VALUE_PROG_ID,
	VALUE_PROG_TAG,
	VALUE_PROG_NAME,
	VALUE_PROG_TYPE,
	VALUE_OBJECT_TYPE,
	VALUE_CTX_FIELD,
	VALUE_INTERFACE,
	VALUE_COMMAND,
};

struct keyword {
	const char *word;
	const char *values; /* a placeholder for each word that follows, or NULL */
	const char *summary;
	enum value_source source;
	bool repeats;
	const char *const *choices; /* ends with NULL */
};

enum option_id {
	OPTION_JSON,
	OPTION_PRETTY,
	OPTION_FORMAT,
	OPTION_OUTPUT,
	OPTION_STRICT,
	OPTION_DEBUG,
	OPTION_VERSION,
	OPTION_HELP,
	OPTION_COUNT,
};

struct option_spec {
	const char *name; /* with its dashes */
	char letter;
	const char *value;
	const char *summary;
};

enum need {
	NOT_TAKEN,
	MAY_HAVE,
	MUST_HAVE,
};

struct command_spec {
	const char *object; /* the first word */
	const char *verb; /* the second, or NULL */
	const char *summary;
	__u64 keywords; /* BIT(enum keyword_id) */
	bool needs_prog;
	enum need funcs;
	size_t max_metrics;
	bool takes_command;
	const char *operands; /* placeholders for args.words */
	size_t min_words;
	size_t max_words;
};

extern const struct keyword keywords[KEY_COUNT];
extern const struct option_spec options[OPTION_COUNT];
extern const struct command_spec commands[CMD_COUNT];
extern const char *const format_names[];
extern const char *const stat_names[];
extern const char *const arg_type_names[];
extern const char *const shell_names[];

/* Each returns the index, or -1. */
int grammar_find_keyword(const char *word, __u64 among);
int grammar_find_choice(const char *const *choices, const char *word);
/* `verb` may be NULL, and is ignored for a command of one word. */
int grammar_find_command(const char *object, const char *verb);

size_t keyword_value_count(const struct keyword *keyword);
/* The choices whose bits are set in `mask`, between separators. The caller frees it. */
char *grammar_join(const char *const *choices, unsigned int mask, const char *separator);
/* BIT(enum format_id) for each format that it offers. */
unsigned int command_formats(const struct command_spec *command);
/* A bit for each of the keyword's choices that it offers. */
unsigned int command_choices(const struct command_spec *command, const struct keyword *keyword);
/* "prog profile". The caller frees it. */
char *command_name(const struct command_spec *command);
