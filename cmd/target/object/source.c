// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/source.h"

#include <bpf/btf.h>
#include <sys/param.h>

#include "target/object/sections.h"

/* The start of the section .BTF.ext. Its offsets count from its end. */
struct ext_header {
	__u32 magic_and_version;
	__u32 size;
	__u32 func_info_offset;
	__u32 func_info_size;
	__u32 line_info_offset;
	__u32 line_info_size;
};

/* What precedes the records of one section of code. */
struct ext_group {
	__u32 section_name;
	__u32 count;
};

static size_t find_section(const struct object_elf *elf, const char *name)
{
	for (size_t i = 1; name && i < elf->section_count; i++) {
		if (!strcmp(object_section(elf, i).name, name))
			return i;
	}
	return 0;
}

/* Reads the start of the next `step` bytes, and passes them. */
static bool take(struct bytes *rest, void *to, size_t size, size_t step)
{
	if (size > step || step > rest->size)
		return false;
	memcpy(to, rest->data, size);
	rest->data += step;
	rest->size -= step;
	return true;
}

static void read_records(const struct object_elf *elf, struct object_source *source)
{
	struct object_section ext = object_section(elf, find_section(elf, ".BTF.ext"));
	struct bytes rest = { ext.data, ext.size };
	struct ext_header header;
	struct ext_group group;
	__u32 record_size;

	if (!source->btf || !take(&rest, &header, sizeof(header), sizeof(header)) ||
	    (__u64)header.size + header.line_info_offset + header.line_info_size > ext.size)
		return;
	rest = (struct bytes){ ext.data + header.size + header.line_info_offset,
			       header.line_info_size };
	if (!take(&rest, &record_size, sizeof(record_size), sizeof(record_size)))
		return;
	while (take(&rest, &group, sizeof(group), sizeof(group))) {
		__u64 section =
			find_section(elf, btf__name_by_offset(source->btf, group.section_name));
		struct bpf_line_info info;

		for (__u32 i = 0; i < group.count && take(&rest, &info, sizeof(info), record_size);
		     i++)
			*vec_push(&source->spans) = (struct source_span){
				.address = section << SOURCE_SECTION_SHIFT | info.insn_off,
				.record = line_record_of(&info, source->btf),
				.is_in_btf = true,
			};
	}
}

static int compare_funcs(const void *a, const void *b)
{
	return COMPARE(((const struct source_func *)a)->address,
		       ((const struct source_func *)b)->address);
}

static void read_funcs(const struct bytes *image, const struct object_elf *elf, struct names *names,
		       struct object_source *source)
{
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; (name = object_symbol(elf, i, &symbol)); i++) {
		__u64 address = (__u64)symbol.st_shndx << SOURCE_SECTION_SHIFT | symbol.st_value;
		struct object_section section = object_section(elf, symbol.st_shndx);

		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size ||
		    symbol.st_size > section.size ||
		    symbol.st_value > section.size - symbol.st_size)
			continue;
		*vec_push(&source->funcs) =
			(struct source_func){ .name = names_intern(names, name),
					      .address = address,
					      .code = image->data + section.header.sh_offset +
						      symbol.st_value,
					      .slots = symbol.st_size / sizeof(struct bpf_insn) };
	}
	vec_sort(&source->funcs, compare_funcs);
}

static int compare_spans(const void *a, const void *b)
{
	return COMPARE(((const struct source_span *)a)->address,
		       ((const struct source_span *)b)->address);
}

/* The first span at or after the address, or the end of all spans. */
static struct source_span *seek(const struct object_source *source, __u64 address)
{
	return source->spans.items + vec_lower_bound(span, &source->spans, span->address < address);
}

/* Adds a span without a record wherever a function, a line or an inlined range begins or ends. */
static void split_spans(struct object_source *source)
{
	struct source_span *last;

	vec_for(func, &source->funcs)
		vec_push(&source->spans)->address = func->address;
	vec_for(line, &source->dwarf.lines)
		vec_push(&source->spans)->address = line->address;
	vec_for(range, &source->dwarf.ranges) {
		vec_push(&source->spans)->address = range->start;
		vec_push(&source->spans)->address = range->end;
	}
	vec_sort(&source->spans, compare_spans);
	last = source->spans.items;
	vec_for(span, &source->spans) {
		if (span->address != last->address)
			*++last = *span;
		else if (span->is_in_btf)
			*last = *span;
	}
	source->spans.count = last ? last + 1 - source->spans.items : 0;
}

/* With the text of the nearest earlier record of the same line, if BTF has one. */
static struct line_record record_of(const struct object_source *source,
				    const struct source_span *span, const struct debug_line *line)
{
	for (size_t i = source->btf && line->number ? span - source->spans.items : 0; i--;) {
		const struct line_record *record = &source->spans.items[i].record;

		if (record->number == line->number &&
		    !strcmp(basename(record->file), basename(line->file)))
			return *record;
	}
	return (struct line_record){ .file = line->file, .text = "", .number = line->number };
}

/*
 * BTF has no record where code without a line begins, nor where the line before it goes on. Only
 * DWARF marks those places.
 */
static void describe_spans(struct object_source *source)
{
	vec_for(line, &source->dwarf.lines) {
		struct source_span *span = seek(source, line->address);

		if (!span->is_in_btf)
			span->record = record_of(source, span, line);
	}
	vec_for(range, &source->dwarf.ranges) {
		const struct source_span *past = seek(source, range->end);

		for (struct source_span *span = seek(source, range->start); span < past; span++)
			span->inlined = range->frame;
	}
}

/* A span, as one of those that make up a line. */
struct piece {
	struct source_span *span;
	const char *function;
	const char *file; /* "" with the number 0 */
	__u32 slots;
};

static int compare_pieces(const void *a, const void *b)
{
	const struct piece *left = a;
	const struct piece *right = b;

	return strcmp(left->function, right->function)		?:
		       strcmp(basename(left->file), basename(right->file)) ?:
		       strcmp(left->file, right->file) ?:
		       COMPARE(left->span->record.number, right->span->record.number);
}

static void gather_lines(struct object_source *source)
{
	VEC(struct piece) pieces = {};

	vec_for(func, &source->funcs) {
		__u64 end = func->address + (__u64)func->slots * sizeof(struct bpf_insn);
		struct source_span *first = seek(source, func->address);
		struct source_span *past = seek(source, end);

		func->spans = first;
		func->span_count = past - first;
		for (struct source_span *span = first; span < past; span++) {
			/* Only the function changes here. */
			if (!span->record.file && span > first)
				span->record = span[-1].record;
			*vec_push(&pieces) = (struct piece){
				span, span->inlined ? span->inlined->name : func->name,
				span->record.number ? span->record.file : "",
				((span + 1 < past ? span[1].address : end) - span->address) /
					sizeof(struct bpf_insn)
			};
		}
	}
	vec_sort(&pieces, compare_pieces);
	/* With room for all, so that no line moves. */
	source->lines.items = xcalloc(pieces.count + 1, sizeof(*source->lines.items));
	vec_for(piece, &pieces) {
		bool is_new = piece == pieces.items || compare_pieces(piece - 1, piece);
		struct source_line *line =
			&source->lines.items[(source->lines.count += is_new) - 1];

		if (is_new)
			*line = source_line_of(piece->function, &piece->span->record);
		line->slots += piece->slots;
		piece->span->line = line;
		source->has_lines |= line->number != 0;
		source->has_text |= line->text != NULL;
	}
	vec_free(&pieces);
}

void object_source_read(const struct bytes *image, struct names *names,
			struct object_source *source)
{
	AUTO(object_elf_close) struct object_elf elf = object_elf_open(image);
	struct object_section btf = object_section(&elf, find_section(&elf, ".BTF"));

	source->btf = btf.size ? btf__new(btf.data, btf.size) : NULL;
	read_funcs(image, &elf, names, source);
	read_records(&elf, source);
	debug_info_read(image, names, &source->dwarf);
	split_spans(source);
	describe_spans(source);
	gather_lines(source);
}

void object_source_add_notes(const struct object_source *source, bool needs_text,
			     struct notes *notes)
{
	if (!source->has_lines)
		notes_add(notes, NOTE_NO_LINES, NO_LINES_NOTE);
	else if (needs_text && !source->has_text)
		notes_add(notes, NOTE_NO_SOURCE, NO_SOURCE_NOTE);
	if (source->has_lines && !source->dwarf.is_present)
		notes_add(
			notes, NOTE_NO_INLINES,
			"the object has no DWARF, so inlined functions count as their callers; use it as it was before llvm-strip or bpftool gen object");
}

void object_source_clear(struct object_source *source)
{
	vec_for(line, &source->lines)
		source_line_clear(line);
	vec_free(&source->lines);
	debug_info_clear(&source->dwarf);
	vec_free(&source->spans);
	vec_free(&source->funcs);
	btf__free(source->btf);
	*source = (struct object_source){};
}
