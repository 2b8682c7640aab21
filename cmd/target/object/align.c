// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/align.h"

/* The object may have been built again in another directory. */
static bool is_same(const struct source_span *span, const struct line_record *b)
{
	const struct line_record *a = &span->record;

	return span->is_in_btf && a->number == b->number && a->column == b->column && b->file &&
	       !strcmp(basename(a->file), basename(b->file)) && !strcmp(a->text, b->text);
}

/*
 * A function that is inlined twice has the same records twice, and dead code can leave it open
 * which of them remain. So each record gets the earliest and the latest span that it can be.
 */
static bool align_with(const struct source_func *func, struct aligned_record *records, size_t count)
{
	AUTO_FREE size_t *earliest = xcalloc(count + 1, sizeof(*earliest));
	const struct source_span *spans = func->spans;
	size_t at = 0;

	for (size_t i = 0; i < count; earliest[i++] = at++) {
		while (at < func->span_count && !is_same(&spans[at], &records[i].record))
			at++;
		if (at == func->span_count)
			return false;
	}
	at = func->span_count;
	for (size_t i = count; i--;) {
		struct aligned_record *found = &records[i];

		while (!is_same(&spans[--at], &found->record))
			;
		found->inlined = spans[at].inlined;
		found->function = found->inlined ? found->inlined->name : NULL;
		for (size_t other = earliest[i]; other < at; other++) {
			if (is_same(&spans[other], &found->record))
				found->inlined =
					inline_frames_common(found->inlined, spans[other].inlined);
		}
	}
	return true;
}

bool source_align(const struct object_source *source, const char *function,
		  struct aligned_record *records, size_t count)
{
	vec_for(func, &source->funcs) {
		if (!strcmp(func->name, function) && align_with(func, records, count))
			return true;
	}
	return false;
}
