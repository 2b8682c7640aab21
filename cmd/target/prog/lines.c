// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/lines.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <ctype.h>

/* What the kernel says of one line in JIT code. */
struct place {
	size_t func;
	__u32 file_off;
	__u32 number;
	__u32 text_off;
	__u64 address;
};

struct places {
	struct place *items;
	size_t count;
	size_t room;
};

static void add_place(struct places *places, const struct prog *prog,
		      const struct bpf_line_info *record, __u64 address)
{
	/* Line 0 is code that the compiler made up or merged. It joins the line before it. */
	if (!BPF_LINE_INFO_LINE_NUM(record->line_col))
		return;
	vec_for(func, &prog->funcs) {
		if (address - func->address < func->length)
			*vec_push(places) = (struct place){
				.func = func - prog->funcs.items,
				.file_off = record->file_name_off,
				.number = BPF_LINE_INFO_LINE_NUM(record->line_col),
				.text_off = record->line_off,
				.address = address,
			};
	}
}

static void read_places(const struct prog *prog, struct places *places)
{
	AUTO_CLOSE int fd = prog_open(prog);
	AUTO_FREE struct bpf_line_info *records = NULL;
	AUTO_FREE __u64 *addresses = NULL;
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);
	__u32 count;

	if (fd < 0 || prog_read_info(fd, &info) || !info.nr_line_info ||
	    info.nr_jited_line_info != info.nr_line_info)
		return;
	count = info.nr_line_info;
	records = xcalloc(count, sizeof(*records));
	addresses = xcalloc(count, sizeof(*addresses));
	info = (struct bpf_prog_info){
		.nr_line_info = count,
		.line_info_rec_size = sizeof(*records),
		.line_info = (unsigned long)records,
		.nr_jited_line_info = count,
		.jited_line_info_rec_size = sizeof(*addresses),
		.jited_line_info = (unsigned long)addresses,
	};
	if (bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	for (__u32 i = 0; i < count; i++) {
		/* An instruction may turn into no code at all, and then the next one has its
		 * address. */
		if (i + 1 == count || addresses[i + 1] != addresses[i])
			add_place(places, prog, &records[i], addresses[i]);
	}
}

static int compare_places(const void *a, const void *b)
{
	const struct place *left = a;
	const struct place *right = b;

	if (left->func != right->func)
		return COMPARE(left->func, right->func);
	return COMPARE(left->file_off, right->file_off) ?: COMPARE(left->number, right->number);
}

/* At a function's start, a real line comes after the one that stands for none, and so wins. */
static int compare_spans(const void *a, const void *b)
{
	const struct line_span *left = a;
	const struct line_span *right = b;

	return COMPARE(left->address, right->address)
		       ?: COMPARE(left->line->number, right->line->number);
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

static void describe(struct source_line *line, const struct place *place, const struct btf *btf)
{
	if (!place->number)
		return;
	line->number = place->number;
	line->file = xstrdup(btf__name_by_offset(btf, place->file_off) ?: "");
	line->text = tidy_source(btf__name_by_offset(btf, place->text_off) ?: "");
}

void prog_lines_read(struct prog_survey *survey, const struct target *target,
		     struct prog_lines *lines)
{
	const struct prog *prog = target_prog(target);
	const struct btf *btf = prog->btf_id ? prog_survey_btf(survey, prog->btf_id) : NULL;
	struct places places = {};
	struct source_line *line = NULL;

	if (btf)
		read_places(prog, &places);
	*lines = (struct prog_lines){ .has_places = places.count != 0 };
	for (size_t i = 0; i < prog->funcs.count; i++)
		*vec_push(&places) =
			(struct place){ .func = i, .address = prog->funcs.items[i].address };
	vec_sort(&places, compare_places);
	lines->lines = xcalloc(places.count, sizeof(*lines->lines));
	vec_for(place, &places) {
		if (!line || compare_places(place - 1, place)) {
			line = &lines->lines[lines->line_count++];
			line->target = target;
			line->function = prog->funcs.items[place->func].name;
			describe(line, place, btf);
			lines->has_text |= line->text != NULL;
		}
		*vec_push(&lines->spans) = (struct line_span){ place->address, line };
	}
	vec_sort(&lines->spans, compare_spans);
	vec_free(&places);
}

const struct source_line *prog_lines_find(const struct prog_lines *lines, __u64 address)
{
	size_t low = 0;
	size_t high = lines->spans.count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (lines->spans.items[middle].address <= address)
			low = middle;
		else
			high = middle;
	}
	return lines->spans.items[low].line;
}

void prog_lines_clear(struct prog_lines *lines)
{
	for (size_t i = 0; i < lines->line_count; i++) {
		free(lines->lines[i].file);
		free(lines->lines[i].text);
	}
	free(lines->lines);
	vec_free(&lines->spans);
	*lines = (struct prog_lines){};
}
