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

static struct note_line *find_line(struct note_list *list, const struct note_line *like)
{
	struct note_line *alike = NULL;

	vec_for(line, &list->lines) {
		if (strcmp(line->code ?: "", like->code ?: "") != 0)
			continue;
		if (!strcmp(line->text, like->text))
			return line;
		if (!alike && like->code && line->first != like->first &&
		    !strcmp(line->metric ?: "", like->metric ?: ""))
			alike = line;
	}
	return alike;
}

void note_list_add(struct note_list *list, const void *subject, const char *name, const char *code,
		   const char *metric, const char *format, ...)
{
	struct note_subjects *subjects;
	AUTO_FREE char *text = NULL;
	struct note_line *line;
	va_list values;

	va_start(values, format);
	text = xvasprintf(format, values);
	va_end(values);
	line = find_line(list, &(struct note_line){ text, code, metric, .first = subject });
	if (!line && list->lines.count == MAX_LINES) {
		list->left_out++;
		return;
	}
	if (!line) {
		line = vec_push(&list->lines);
		*line = (struct note_line){ xstrdup(text), code, metric, .first = subject };
	}
	subjects = strcmp(line->text, text) ? &line->alike : &line->same;
	if (line->latest != subject && subjects->count++ < list->names_shown)
		text_append(&subjects->names, ", ",
			    list->names ? short_names_get(list->names, name) : name);
	line->latest = subject;
}

/* Returns "a, b and 2 more" between two texts, or "" if there are none. Frees the names. */
static char *take_names(struct note_subjects *subjects, size_t shown, const char *before,
			const char *after)
{
	AUTO_FREE char *names = subjects->names;

	if (subjects->count > shown)
		return xasprintf("%s%s and %zu more%s", before, names, subjects->count - shown,
				 after);
	return names ? xasprintf("%s%s%s", before, names, after) : xstrdup("");
}

void note_list_print(struct note_list *list, size_t subjects, FILE *out)
{
	vec_for(line, &list->lines) {
		AUTO_FREE char *same = take_names(&line->same, list->names_shown, "", ": ");
		AUTO_FREE char *alike = take_names(&line->alike, list->names_shown,
						   "; -j has other notes of this kind, on ", "");

		note_print(out, "%s%s%s%s%s%s", line->same.count < subjects ? same : "", line->text,
			   alike, line->code ? " (" : "", line->code ?: "", line->code ? ")" : "");
		free(line->text);
	}
	vec_free(&list->lines);
	if (list->left_out)
		note_print(out, "%zu more notes are in the JSON output (-j)", list->left_out);
}
