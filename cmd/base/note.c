// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/note.h"

void notes_add(struct notes *notes, const char *code, const char *format, ...)
{
	va_list list;
	char *text;

	va_start(list, format);
	text = xvasprintf(format, list);
	va_end(list);
	vec_for(note, notes) {
		if (!strcmp(note->code, code) && !strcmp(note->text, text)) {
			free(text);
			return;
		}
	}
	*vec_push(notes) = (struct note){ .code = code, .text = text };
}

void notes_merge(struct notes *into, const struct notes *from)
{
	vec_for(note, from)
		notes_add(into, note->code, "%s", note->text);
}

bool notes_have(const struct notes *notes, const char *code)
{
	vec_for(note, notes) {
		if (!strcmp(note->code, code))
			return true;
	}
	return false;
}

void notes_clear(struct notes *notes)
{
	vec_for(note, notes)
		free(note->text);
	vec_free(notes);
}
