// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/dynamic.h"

static void read_entry(Elf *elf, size_t strings, const GElf_Dyn *entry, struct dynamic *dynamic)
{
	const char *text = elf_strptr(elf, strings, entry->d_un.d_val);

	switch (entry->d_tag) {
	case DT_NEEDED:
		if (text)
			*vec_push(&dynamic->needed) = text;
		break;
	case DT_SONAME:
		dynamic->soname = text;
		break;
	case DT_RPATH:
		dynamic->rpath = text;
		break;
	case DT_RUNPATH:
		dynamic->runpath = text;
		break;
	case DT_TEXTREL:
		dynamic->patches_code = true;
		break;
	case DT_FLAGS:
		dynamic->patches_code |= entry->d_un.d_val & DF_TEXTREL;
		break;
	case DT_FLAGS_1:
		dynamic->is_pie = entry->d_un.d_val & DF_1_PIE;
		break;
	default:
		break;
	}
}

/* The index of the dynamic string table, or 0. */
static size_t find_strings(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC)
			return header.sh_link;
	}
	return 0;
}

void dynamic_read(Elf *elf, struct dynamic *dynamic)
{
	size_t strings = find_strings(elf);
	Elf_Data *entries = NULL;
	GElf_Phdr segment;
	GElf_Dyn entry;

	*dynamic = (struct dynamic){ 0 };
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		dynamic->has_interpreter |= segment.p_type == PT_INTERP;
		if (segment.p_type == PT_DYNAMIC && !entries)
			entries = elf_getdata_rawchunk(elf, (int64_t)segment.p_offset,
						       segment.p_filesz, ELF_T_DYN);
	}
	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		read_entry(elf, strings, &entry, dynamic);
}

void dynamic_clear(struct dynamic *dynamic)
{
	vec_free(&dynamic->needed);
}
