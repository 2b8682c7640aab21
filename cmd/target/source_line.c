// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/source_line.h"

#include <ctype.h>

struct line_record line_record_of(const struct bpf_line_info *info, const struct btf *btf)
{
	return (struct line_record){
		.file = btf__name_by_offset(btf, info->file_name_off) ?: "",
		.text = btf__name_by_offset(btf, info->line_off) ?: "",
		.number = BPF_LINE_INFO_LINE_NUM(info->line_col),
		.column = BPF_LINE_INFO_LINE_COL(info->line_col),
	};
}

/* Without its indentation, and with spaces for tabs. NULL if nothing is left. */
static char *tidy_source(const char *source)
{
	AUTO_FREE char *text = xstrdup(source + strspn(source, " \t"));
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	for (char *tab = text; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return length ? take_ptr(text) : NULL;
}

struct source_line source_line_of(const char *function, const struct line_record *record)
{
	if (!record->number)
		return (struct source_line){ .function = function };
	return (struct source_line){ .function = function,
				     .file = xstrdup(record->file),
				     .text = tidy_source(record->text),
				     .number = record->number };
}

char *source_line_location(const struct source_line *line)
{
	return line->number ? xasprintf("%s:%u", basename(line->file), line->number) : xstrdup("-");
}

void source_line_clear(struct source_line *line)
{
	free(take_ptr(line->file));
	free(take_ptr(line->text));
}

static size_t depth_of(const struct inline_frame *frame)
{
	size_t depth = 0;

	for (; frame; frame = frame->caller)
		depth++;
	return depth;
}

const struct inline_frame *inline_frames_common(const struct inline_frame *a,
						const struct inline_frame *b)
{
	size_t a_depth = depth_of(a);
	size_t b_depth = depth_of(b);
	const struct inline_frame *common;

	for (; a && a_depth > b_depth; a_depth--)
		a = a->caller;
	for (; b && b_depth > a_depth; b_depth--)
		b = b->caller;
	for (common = a; a && b; a = a->caller, b = b->caller) {
		if (a->name != b->name)
			common = a->caller;
	}
	return common;
}
