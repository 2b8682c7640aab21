/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Notes in text. One that holds for many targets or rows is printed once, and names them. */
#pragma once

#include "base/note.h"

struct note_line {
	char *text;
	char *names; /* of its first subjects */
	const void *latest;
	size_t subjects;
};

struct note_list {
	size_t names_shown; /* further subjects are only counted */
	VEC(struct note_line) lines;
	size_t left_out;
};

/* `subject` only tells one from another, and those of one line must come together. */
void note_list_add(struct note_list *list, const void *subject, const char *name,
		   const char *format, ...) PRINTF(4, 5);
/* Prints the list and empties it. A line that holds for all `subjects` names none. */
void note_list_print(struct note_list *list, size_t subjects, FILE *out);
/* Notes that hold for everything above them. */
void notes_print(const struct notes *notes, FILE *out);
void note_print(FILE *out, const char *format, ...) PRINTF(2, 3);
