// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/text/notes.h"

#include "base/text.h"

#define MAX_LINES 30

void note_print(FILE *out, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list values;

	va_start(values, format);
	text = xvasprintf(format, values);
	va_end(values);
	fputs("note: ", out);
	text_put(out, text);
	fputc('\n', out);
}

void notes_print(const struct notes *notes, FILE *out)
{
	vec_for(note, notes)
		note_print(out, "%s (%s)", note->text, note_code(note->id));
}

void note_list_add(struct note_list *list, const void *subject, const char *name,
		   const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list values;

	va_start(values, format);
	text = xvasprintf(format, values);
	va_end(values);
	vec_for(line, &list->lines) {
		if (strcmp(line->text, text) != 0)
			continue;
		if (line->latest != subject && line->subjects++ < list->names_shown)
			text_append(&line->names, ", ", name);
		line->latest = subject;
		return;
	}
	if (list->lines.count == MAX_LINES)
		list->left_out++;
	else
		*vec_push(&list->lines) =
			(struct note_line){ take_ptr(text), xstrdup(name), subject, 1 };
}

void note_list_print(struct note_list *list, size_t subjects, FILE *out)
{
	vec_for(line, &list->lines) {
		if (line->subjects >= subjects)
			note_print(out, "%s", line->text);
		else if (line->subjects <= list->names_shown)
			note_print(out, "%s: %s", line->names, line->text);
		else
			note_print(out, "%s and %zu more: %s", line->names,
				   line->subjects - list->names_shown, line->text);
		free(line->text);
		free(line->names);
	}
	vec_free(&list->lines);
	if (list->left_out)
		note_print(out, "%zu more notes are in the JSON output (-j)", list->left_out);
}
