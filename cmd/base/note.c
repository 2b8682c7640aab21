// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/note.h"

static const struct {
	const char *code;
	unsigned int traits;
} table[] = {
#define NOTE(id, code, traits, meaning) [id] = { code, traits },
#include "base/note_table.h"
};

const char *note_code(enum note_id id)
{
	return table[id].code;
}

bool note_has_trait(enum note_id id, enum note_trait trait)
{
	return table[id].traits & trait;
}

void notes_add(struct notes *notes, enum note_id id, const char *format, ...)
{
	va_list list;
	char *text;

	va_start(list, format);
	text = xvasprintf(format, list);
	va_end(list);
	vec_for(note, notes) {
		if (note->id == id && !strcmp(note->text, text)) {
			free(text);
			return;
		}
	}
	*vec_push(notes) = (struct note){ .id = id, .text = text };
}

void notes_merge(struct notes *into, const struct notes *from)
{
	vec_for(note, from)
		notes_add(into, note->id, "%s", note->text);
}

struct notes notes_joined(const struct notes *first, const struct notes *second)
{
	struct notes both = {};

	notes_merge(&both, first);
	notes_merge(&both, second);
	return both;
}

bool notes_have(const struct notes *notes, enum note_id id)
{
	vec_for(note, notes) {
		if (note->id == id)
			return true;
	}
	return false;
}

bool notes_have_trait(const struct notes *notes, enum note_trait trait)
{
	vec_for(note, notes) {
		if (note_has_trait(note->id, trait))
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
