/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a reader of a result must know. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

enum note_id {
	NOTE_NONE,
#define NOTE(id, ...) id,
#include "base/note_table.h"
	NOTE_COUNT,
};

/* What code elsewhere needs to know about a kind of note. */
enum note_trait {
	TRAIT_GAP = 1, /* runs are missing from the counts, so --strict fails */
	TRAIT_OF_METRIC = 2, /* it is about one figure, and not about the whole target */
	TRAIT_REPEATS_ERROR = 4, /* the row's error has the same text */
	TRAIT_UNSEEN_RUNS = 8, /* the target may have run although no run was counted */
	TRAIT_OF_HOOK = 16, /* text leaves it out where no hook is likely to matter */
};

struct note {
	enum note_id id;
	char *text;
};

struct notes {
	struct note *items;
	size_t count;
	size_t room;
};

/* Its name in results, on which scripts match. */
const char *note_code(enum note_id id);
bool note_has_trait(enum note_id id, enum note_trait trait);

/* A note that is already there, word for word, is not added again. */
void notes_add(struct notes *notes, enum note_id id, const char *format, ...) PRINTF(3, 4);
void notes_merge(struct notes *into, const struct notes *from);
/* Both lists in a new one, which the caller clears. */
struct notes notes_joined(const struct notes *first, const struct notes *second);
bool notes_have(const struct notes *notes, enum note_id id);
bool notes_have_trait(const struct notes *notes, enum note_trait trait);
void notes_clear(struct notes *notes);
