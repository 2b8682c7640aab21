// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The function table of Go 1.18 and later, as the runtime's symtab.go declares it. */
#include "target/elf/symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define FLAG_ASSEMBLY 4

struct go_header {
	__u32 magic;
	__u8 unused[4];
	__u64 function_count;
	__u64 file_count;
	__u64 text_start;
	__u64 names;
	__u64 other_tables[3];
	__u64 functions;
};

struct go_index {
	__u32 entry; /* from text_start */
	__u32 record; /* from `functions` */
	__u32 next_entry;
};

struct go_record {
	__u32 entry;
	__u32 name; /* from `names` */
	__u8 unused[29];
	__u8 flags_1_18;
	__u8 more_unused[3];
	__u8 flags_1_20;
};

static bool read_at(struct code table, __u64 offset, void *into, size_t size)
{
	if (offset > table.size || size > table.size - offset)
		return false;
	memcpy(into, table.bytes + offset, size);
	return true;
}

static bool add_entry(const struct image *image, struct symbols *symbols, struct code table,
		      const struct go_header *header, __u64 number)
{
	struct go_record record;
	struct go_index index;
	struct symbol *symbol;
	__u64 name;
	__u8 flags;

	if (!read_at(table, header->functions + 8 * number, &index, sizeof(index)) ||
	    !read_at(table, header->functions + index.record, &record, sizeof(record)) ||
	    record.entry != index.entry || index.next_entry < index.entry)
		return false;
	name = header->names + record.name;
	if (name >= table.size || !memchr(table.bytes + name, 0, table.size - name))
		return false;
	symbol = symbols_add(symbols, image, (const char *)table.bytes + name,
			     header->text_start + index.entry, index.next_entry - index.entry);
	if (symbol) {
		flags = header->magic == MAGIC_GO_1_18 ? record.flags_1_18 : record.flags_1_20;
		symbol->goroutine = !image->is_x86 || !(flags & FLAG_ASSEMBLY);
		symbol->stem_length = strlen(symbol->name);
	}
	return true;
}

void symbols_read_go(struct image *image, struct symbols *symbols)
{
	struct go_header header;
	GElf_Shdr section;
	struct code table;

	if (!image_section(image->elf, ".gopclntab", &section) &&
	    !image_section(image->elf, ".data.rel.ro.gopclntab", &section))
		return;
	table = image_data(image, section.sh_addr);
	if (!read_at(table, 0, &header, sizeof(header)) ||
	    (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20))
		return;
	header.text_start =
		image_pointer(image, section.sh_addr + offsetof(struct go_header, text_start));
	if (!header.text_start)
		return;
	for (__u64 i = 0; i < header.function_count; i++) {
		if (!add_entry(image, symbols, table, &header, i))
			return;
	}
	symbols->stripped = false;
}
