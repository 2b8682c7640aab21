// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/lines.h"

#include <bpf/bpf.h>

#include "target/object/align.h"

/* What the kernel says of one line in JIT code. */
struct place {
	size_t func;
	struct aligned_record source;
	__u64 address;
};

struct places {
	struct place *items;
	size_t count;
	size_t room;
};

static void add_place(struct places *places, const struct prog *prog, struct line_record record,
		      __u64 address)
{
	/* Line 0 is code that the compiler made up or merged. It joins the line before it. */
	if (!record.number)
		return;
	vec_for(func, &prog->funcs) {
		if (address - func->address < func->length)
			*vec_push(places) = (struct place){
				.func = func - prog->funcs.items,
				.source.record = record,
				.address = address,
			};
	}
}

static void read_places(const struct prog *prog, const struct btf *btf, struct places *places)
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
			add_place(places, prog, line_record_of(&records[i], btf), addresses[i]);
	}
}

static const char *align_places(const struct prog *prog, const struct object_source *source,
				struct places *places)
{
	AUTO_FREE struct aligned_record *records = xcalloc(places->count + 1, sizeof(*records));

	for (size_t first = 0, end = 0; first < places->count; first = end) {
		const char *name = prog->funcs.items[places->items[first].func].name;

		for (; end < places->count && places->items[end].func == places->items[first].func;
		     end++)
			records[end] = places->items[end].source;
		if (!source_align(source, name, records + first, end - first))
			return name;
	}
	for (size_t i = 0; i < places->count; i++)
		places->items[i].source = records[i];
	return NULL;
}

static int compare_places(const void *a, const void *b)
{
	const struct place *left = a;
	const struct place *right = b;
	const struct aligned_record *a_source = &left->source;
	const struct aligned_record *b_source = &right->source;

	/* An inlined function is the same one wherever it was put. */
	return strcmp(a_source->function ?: "", b_source->function ?: "") ?:
		       (a_source->function ? 0 : COMPARE(left->func, right->func)) ?:
		       strcmp(a_source->record.file ?: "", b_source->record.file ?: "") ?:
		       COMPARE(a_source->record.number, b_source->record.number);
}

/* At a function's start, a real line comes after the one that stands for none, and so wins. */
static int compare_spans(const void *a, const void *b)
{
	const struct line_span *left = a;
	const struct line_span *right = b;

	return COMPARE(left->address, right->address)
		       ?: COMPARE(left->line->number, right->line->number);
}

const char *prog_lines_read(struct prog_scan *scan, const struct target *target,
			    const struct object_source *source, struct prog_lines *lines)
{
	const struct prog *prog = target_prog(target);
	const struct btf *btf = prog->btf_id ? prog_scan_btf(scan, prog->btf_id) : NULL;
	struct places places = {};
	struct source_line *line = NULL;
	const char *lacking;

	if (btf)
		read_places(prog, btf, &places);
	lacking = source ? align_places(prog, source, &places) : NULL;
	*lines = (struct prog_lines){ .has_places = places.count != 0 };
	for (size_t i = 0; i < prog->funcs.count; i++)
		*vec_push(&places) =
			(struct place){ .func = i, .address = prog->funcs.items[i].address };
	vec_sort(&places, compare_places);
	lines->lines = xcalloc(places.count, sizeof(*lines->lines));
	vec_for(place, &places) {
		const char *function = prog->funcs.items[place->func].name;

		if (!line || compare_places(place - 1, place)) {
			line = &lines->lines[lines->line_count++];
			*line = source_line_of(place->source.function ?: function,
					       &place->source.record);
			line->target = target;
			lines->has_text |= line->text != NULL;
		}
		*vec_push(&lines->spans) =
			(struct line_span){ place->address, function, place->source.inlined, line };
	}
	vec_sort(&lines->spans, compare_spans);
	vec_free(&places);
	return lacking;
}

const struct line_span *prog_lines_find(const struct prog_lines *lines, __u64 address)
{
	size_t after = vec_lower_bound(span, &lines->spans, span->address <= address);

	return &lines->spans.items[after ? after - 1 : 0];
}

void prog_lines_clear(struct prog_lines *lines)
{
	for (size_t i = 0; i < lines->line_count; i++)
		source_line_clear(&lines->lines[i]);
	free(lines->lines);
	vec_free(&lines->spans);
	*lines = (struct prog_lines){};
}
