// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/go_table.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define FLAG_ASSEMBLY 4
#define NO_FUNCDATA UINT32_MAX

/* The start of the runtime's moduledata. Every field is a pointer that the loader may relocate. */
struct go_module {
	__u64 header;
	__u64 names;
	__u64 unused[18];
	__u64 first_function;
	__u64 last_address;
	__u64 text_start;
};

/* The tables are given by their distance from the header. */
struct go_header {
	__u32 magic;
	__u8 unused[2];
	__u8 insn_unit; /* distances in the code are multiples of this */
	__u8 pointer_size;
	__u64 function_count;
	__u64 file_count;
	__u64 text_start; /* 0 from Go 1.26 on */
	__u64 names;
	__u64 other_tables[2];
	__u64 pc_tables;
	__u64 functions;
};

struct go_index {
	__u32 entry; /* from the start of the text */
	__u32 record; /* from `functions` */
	__u32 next_entry;
};

/* From Go 1.20 on a line number follows it. Then comes a struct go_record_end. */
struct go_record {
	__u32 entry;
	__u32 name; /* from `names` */
	__u32 unused[2];
	__u32 stack_table; /* from `pc_tables`, or 0 */
	__u32 other_tables[2];
	__u32 pcdata_count;
	__u32 unit;
};

/* Two arrays of 32-bit offsets follow it: pcdata, then funcdata. */
struct go_record_end {
	__u8 id;
	__u8 flags;
	__u8 unused;
	__u8 funcdata_count;
};

struct go_table {
	struct code bytes;
	struct go_header header;
	__u64 text_start;
};

static bool read_at(const struct go_table *table, __u64 offset, void *into, size_t size)
{
	if (offset > table->bytes.size || size > table->bytes.size - offset)
		return false;
	memcpy(into, table->bytes.bytes + offset, size);
	return true;
}

/* Fills in `table` if the module data is at `address`: its pointers then agree with the table. */
static bool try_module(struct image *image, __u64 address, struct go_table *table)
{
	const struct go_header *header = &table->header;
	struct go_index first;

	table->bytes = image_data(image, image_pointer(image, address));
	if (!read_at(table, 0, &table->header, sizeof(*header)) ||
	    (header->magic != MAGIC_GO_1_18 && header->magic != MAGIC_GO_1_20) ||
	    !read_at(table, header->functions, &first, sizeof(first)))
		return false;
	table->text_start = image_pointer(image, address + offsetof(struct go_module, text_start));
	return image_pointer(image, address + offsetof(struct go_module, names)) ==
		       table->bytes.address + header->names &&
	       image_pointer(image, address + offsetof(struct go_module, first_function)) ==
		       table->text_start + first.entry;
}

/*
 * Only the module data leads to both the table and the code in every kind of build. With cgo, C
 * code comes first in .text, and the system's linker may merge the table's section into another.
 */
static bool find_table(struct image *image, struct go_table *table)
{
	static const char *const homes[] = { ".go.module", ".noptrdata" };
	GElf_Shdr section;

	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		size_t size;

		if (!image_section(image->elf, homes[i], &section))
			continue;
		size = image_data(image, section.sh_addr).size;
		for (__u64 at = 0; at < section.sh_size && at < size; at += sizeof(__u64)) {
			if (try_module(image, section.sh_addr + at, table))
				return true;
		}
	}
	return false;
}

/* Seven bits a byte, the lowest first. Returns 0 at the end of the table. */
static __u32 read_varint(const struct go_table *table, __u64 *offset)
{
	__u32 value = 0;
	__u8 byte = 0x80;

	for (int shift = 0; byte & 0x80; shift += 7) {
		if (shift > 28 || !read_at(table, (*offset)++, &byte, 1))
			return 0;
		value |= (__u32)(byte & 0x7f) << shift;
	}
	return value;
}

/*
 * The table of a function's stack depth is a list of pairs: a change in depth, and the length of
 * the code to which it applies. The lengths add up to the function's size.
 */
static __u64 code_size(const struct go_table *table, __u32 stack_table, __u64 most)
{
	__u64 offset = table->header.pc_tables + stack_table;
	__u64 size = 0;

	while (stack_table && size < most && read_varint(table, &offset)) {
		__u64 length = (__u64)read_varint(table, &offset) * table->header.insn_unit;

		if (!length)
			break;
		size += length;
	}
	return size < most ? size : most;
}

static bool read_function(const struct go_table *table, __u64 number, struct go_function *function)
{
	const struct go_header *header = &table->header;
	__u32 argument_map = NO_FUNCDATA;
	struct go_record_end end;
	struct go_record record;
	struct go_index index;
	__u64 name;
	__u64 at;

	if (!read_at(table, header->functions + 8 * number, &index, sizeof(index)))
		return false;
	at = header->functions + index.record;
	if (!read_at(table, at, &record, sizeof(record)) || record.entry != index.entry ||
	    index.next_entry < index.entry)
		return false;
	at += sizeof(record) + (header->magic == MAGIC_GO_1_18 ? 0 : sizeof(__u32));
	name = header->names + record.name;
	if (!read_at(table, at, &end, sizeof(end)) || name >= table->bytes.size ||
	    !memchr(table->bytes.bytes + name, 0, table->bytes.size - name))
		return false;
	if (end.funcdata_count)
		read_at(table, at + sizeof(end) + sizeof(__u32) * record.pcdata_count,
			&argument_map, sizeof(argument_map));
	*function = (struct go_function){
		.name = (const char *)table->bytes.bytes + name,
		.address = table->text_start + index.entry,
		.size = code_size(table, record.stack_table, index.next_entry - index.entry),
		.assembly = end.flags & FLAG_ASSEMBLY,
		.has_argument_map = argument_map != NO_FUNCDATA,
	};
	return true;
}

bool go_table_read(struct image *image, struct go_functions *functions)
{
	struct go_table table;

	if (!find_table(image, &table))
		return false;
	for (__u64 i = 0; i < table.header.function_count; i++) {
		if (!read_function(&table, i, vec_push(functions))) {
			vec_free(functions);
			return false;
		}
	}
	return true;
}
