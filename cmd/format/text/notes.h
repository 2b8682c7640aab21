/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Notes in text. One that holds for many targets or rows is printed once, and names them. */
#pragma once

#include "base/note.h"
#include "format/short_names.h"

struct note_subjects {
	char *names; /* of the first ones */
	size_t count;
};

struct note_line {
	char *text;
	const char *code;
	const char *metric;
	const void *first;
	const void *latest;
	struct note_subjects same;
	struct note_subjects
		alike; /* they have the code, with other figures or names in the text */
};

struct note_list {
	size_t names_shown; /* further subjects are only counted */
	struct short_names *names; /* or NULL */
	VEC(struct note_line) lines;
	size_t left_out;
};

/*
 * `subject` only tells one from another, and those of one line must come together. Notes with one
 * `code` and `metric` share a line. Either may be NULL, and both are borrowed.
 */
void note_list_add(struct note_list *list, const void *subject, const char *name, const char *code,
		   const char *metric, const char *format, ...) PRINTF(6, 7);
/* Prints the list and empties it. A line that holds for all `subjects` names none. */
void note_list_print(struct note_list *list, size_t subjects, FILE *out);
/* Notes that hold for everything above them. */
void notes_print(const struct notes *notes, FILE *out);
void note_print(FILE *out, const char *format, ...) PRINTF(2, 3);
