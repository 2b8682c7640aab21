/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a reader of a result must know. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

struct note {
	const char *code; /* a literal; scripts match on it */
	char *text;
};

struct notes {
	struct note *items;
	size_t count;
	size_t room;
};

/* A note that is already there, word for word, is not added again. */
void notes_add(struct notes *notes, const char *code, const char *format, ...) PRINTF(3, 4);
void notes_merge(struct notes *into, const struct notes *from);
bool notes_have(const struct notes *notes, const char *code);
void notes_clear(struct notes *notes);
