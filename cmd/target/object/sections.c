// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/sections.h"

#include <limits.h>

struct object_elf object_elf_open(const struct bytes *image)
{
	struct object_elf elf = {};

	elf_version(EV_CURRENT);
	elf.elf = elf_memory((char *)image->data, image->size);
	if (gelf_getclass(elf.elf) != ELFCLASS64 || elf_getshdrstrndx(elf.elf, &elf.names) ||
	    elf_getshdrnum(elf.elf, &elf.section_count))
		return elf;
	for (size_t i = 1; i < elf.section_count; i++) {
		GElf_Shdr header = object_section(&elf, i).header;

		if (header.sh_type == SHT_SYMTAB) {
			elf.symbols = elf_getdata(elf_getscn(elf.elf, i), NULL);
			elf.symbol_names = header.sh_link;
		}
	}
	return elf;
}

void object_elf_close(struct object_elf *elf)
{
	elf_end(elf->elf);
	*elf = (struct object_elf){};
}

struct object_section object_section(const struct object_elf *elf, size_t index)
{
	Elf_Scn *found = index < elf->section_count ? elf_getscn(elf->elf, index) : NULL;
	struct object_section section = { .name = "" };
	Elf_Data *data;

	if (!found || !gelf_getshdr(found, &section.header))
		return section;
	section.name = elf_strptr(elf->elf, elf->names, section.header.sh_name) ?: "";
	data = elf_getdata(found, NULL);
	if (data && data->d_buf) {
		section.data = data->d_buf;
		section.size = data->d_size;
	}
	return section;
}

const char *object_symbol(const struct object_elf *elf, size_t index, GElf_Sym *symbol)
{
	if (index > INT_MAX || !gelf_getsym(elf->symbols, (int)index, symbol))
		return NULL;
	return elf_strptr(elf->elf, elf->symbol_names, symbol->st_name) ?: "";
}
