/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What may come next on a command line. */
#pragma once

#include "cli/grammar.h"

struct candidate {
	const char *word;
	const char *summary; /* may be NULL */
};

struct completion {
	VEC(struct candidate) candidates; /* not yet narrowed to what has been typed */
	enum value_source more; /* where other candidates are to be found */
};

/* `words` are those between the program's name and the one being typed, which is `partial`. */
void complete_line(char *const *words, size_t count, const char *partial,
		   struct completion *completion);
void completion_clear(struct completion *completion);
