// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/debug_info.h"

#include <dwarf.h>

#include "target/elf/dies.h"
#include "target/object/sections.h"

/* Before LLVM 13, addresses in DWARF had the first. */
#define RELOCATION_64_64 1
#define RELOCATION_64_ABS64 2

/*
 * Each section of code starts at 0, and libdw applies no relocations for BPF. Offsets into other
 * sections of DWARF are right as they stand, so only the addresses of code need their section.
 */
static void relocate(const struct object_elf *elf, const struct object_section *table)
{
	struct object_section debug = object_section(elf, table->header.sh_info);

	if (strncmp(debug.name, ".debug_", strlen(".debug_")) != 0)
		return;
	if (debug.header.sh_flags & SHF_COMPRESSED) {
		if (elf_compress(elf_getscn(elf->elf, table->header.sh_info), 0, 0) < 0)
			return;
		debug = object_section(elf, table->header.sh_info);
	}
	for (size_t i = 0; i < table->size / sizeof(Elf64_Rel); i++) {
		Elf64_Rel relocation;
		GElf_Sym symbol;
		__u64 address;
		__u32 type;

		memcpy(&relocation, table->data + i * sizeof(relocation), sizeof(relocation));
		type = ELF64_R_TYPE(relocation.r_info);
		if ((type != RELOCATION_64_64 && type != RELOCATION_64_ABS64) ||
		    debug.size < sizeof(address) ||
		    relocation.r_offset > debug.size - sizeof(address) ||
		    !object_symbol(elf, ELF64_R_SYM(relocation.r_info), &symbol) ||
		    !(object_section(elf, symbol.st_shndx).header.sh_flags & SHF_EXECINSTR))
			continue;
		memcpy(&address, debug.data + relocation.r_offset, sizeof(address));
		address += ((__u64)symbol.st_shndx << SOURCE_SECTION_SHIFT) + symbol.st_value;
		memcpy(debug.data + relocation.r_offset, &address, sizeof(address));
	}
}

static const struct inline_frame *add_frame(Dwarf_Die *die, const struct inline_frame *caller,
					    struct names *names, struct debug_info *info)
{
	struct inline_frame frame = { names_intern(names, dwarf_diename(die) ?: "(inlined)"),
				      caller };
	struct inline_frame *kept = xmemdup(&frame, sizeof(frame));
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	*vec_push(&info->frames) = kept;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		*vec_push(&info->ranges) = (struct debug_range){ start, end, kept };
	return kept;
}

static void read_frames(Dwarf_Die *unit, struct names *names, struct debug_info *info)
{
	const struct inline_frame *frames[DIE_MAX_DEPTH] = {};
	struct die_walk walk;

	for (Dwarf_Die *die = die_walk_first(&walk, unit); die; die = die_walk_next(&walk, true)) {
		const struct inline_frame *caller = frames[walk.depth - 1];

		frames[walk.depth] = dwarf_tag(die) == DW_TAG_inlined_subroutine
					     ? add_frame(die, caller, names, info)
					     : caller;
	}
}

static void read_lines(Dwarf_Die *unit, struct names *names, struct debug_info *info)
{
	Dwarf_Lines *rows;
	size_t count;

	if (dwarf_getsrclines(unit, &rows, &count))
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		Dwarf_Addr address;
		bool is_end;
		int number;

		if (dwarf_lineendsequence(row, &is_end) || is_end ||
		    dwarf_lineaddr(row, &address) || dwarf_lineno(row, &number))
			continue;
		/* Of the rows for one address, the last holds. */
		if (info->lines.count &&
		    info->lines.items[info->lines.count - 1].address == address)
			info->lines.count--;
		*vec_push(&info->lines) = (struct debug_line){
			address, names_intern(names, dwarf_linesrc(row, NULL, NULL) ?: ""), number
		};
	}
}

void debug_info_read(const struct bytes *image, struct names *names, struct debug_info *info)
{
	AUTO(bytes_clear) struct bytes copy = { xmemdup(image->data, image->size), image->size };
	AUTO(object_elf_close) struct object_elf elf = object_elf_open(&copy);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	Dwarf *dwarf;

	for (size_t i = 1; i < elf.section_count; i++) {
		struct object_section section = object_section(&elf, i);

		if (section.header.sh_type == SHT_REL)
			relocate(&elf, &section);
	}
	dwarf = dwarf_begin_elf(elf.elf, DWARF_C_READ, NULL);
	while (dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL)) {
		info->is_present |= dwarf_haschildren(&die) > 0;
		read_frames(&die, names, info);
		read_lines(&die, names, info);
	}
	dwarf_end(dwarf);
}

void debug_info_clear(struct debug_info *info)
{
	vec_for(frame, &info->frames)
		free(*frame);
	vec_free(&info->frames);
	vec_free(&info->ranges);
	vec_free(&info->lines);
}
