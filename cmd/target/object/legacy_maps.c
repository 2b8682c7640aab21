// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/legacy_maps.h"

#include <errno.h>
#include <sys/param.h>

#include "target/object/sections.h"

/* libbpf passes over a section of this type, and still finds its size for the object's BTF. */
#define SHT_LLVM_ADDRSIG 0x6fff4c03

static bool holds_maps(const struct object_elf *elf, size_t index)
{
	const char *name = object_section(elf, index).name;

	return !strcmp(name, "maps") || !strncmp(name, "maps/", strlen("maps/"));
}

static int compare_maps(const void *a, const void *b)
{
	const struct legacy_map *left = a;
	const struct legacy_map *right = b;

	return COMPARE(left->section, right->section) ?: COMPARE(left->offset, right->offset);
}

/* Old compilers give a symbol no size, so a definition reaches to the next one. */
static int read_defs(const struct object_elf *elf, const char *path, struct legacy_maps *legacy)
{
	vec_for(map, &legacy->maps) {
		struct object_section section = object_section(elf, map->section);
		bool last = map + 1 == legacy->maps.items + legacy->maps.count ||
			    map[1].section != map->section;
		size_t end = last ? section.size : MIN(map[1].offset, section.size);

		if (map->offset > end || end - map->offset < offsetof(struct legacy_def, flags))
			return log_err(
				-ENOEXEC,
				"%s in the section 'maps' of %s is too short to define a map; build the object again",
				map->name, path);
		memcpy(&map->def, section.data + map->offset,
		       MIN(end - map->offset, sizeof(map->def)));
	}
	return 0;
}

static void put_header(const struct object_elf *elf, const struct object_section *section,
		       size_t index, struct bytes *image)
{
	GElf_Ehdr file;

	gelf_getehdr(elf->elf, &file);
	memcpy(image->data + file.e_shoff + index * sizeof(section->header), &section->header,
	       sizeof(section->header));
}

/* The map that a relocation refers to. That of a static map has its section and an offset. */
static const struct legacy_map *map_of(const struct object_elf *elf, const Elf64_Rel *relocation,
				       const struct object_section *code,
				       const struct legacy_maps *legacy)
{
	struct legacy_map wanted;
	struct bpf_insn insn;
	GElf_Sym symbol;

	if (!object_symbol(elf, ELF64_R_SYM(relocation->r_info), &symbol) ||
	    code->size < sizeof(insn) || relocation->r_offset > code->size - sizeof(insn))
		return NULL;
	memcpy(&insn, code->data + relocation->r_offset, sizeof(insn));
	wanted = (struct legacy_map){ .section = symbol.st_shndx, .offset = symbol.st_value };
	wanted.offset += GELF_ST_TYPE(symbol.st_info) == STT_SECTION ? insn.imm : 0;
	return vec_find_first(&legacy->maps, &wanted, compare_maps);
}

static void take_relocations(const struct object_elf *elf, size_t index, struct bytes *image,
			     struct legacy_maps *legacy)
{
	struct object_section section = object_section(elf, index);
	struct object_section code = object_section(elf, section.header.sh_info);
	unsigned char *table = image->data + section.header.sh_offset;
	size_t kept = 0;

	if (!(code.header.sh_flags & SHF_EXECINSTR))
		return;
	for (size_t i = 0; i < section.size / sizeof(Elf64_Rel); i++) {
		const struct legacy_map *map;
		Elf64_Rel relocation;

		memcpy(&relocation, table + i * sizeof(relocation), sizeof(relocation));
		map = map_of(elf, &relocation, &code, legacy);
		if (map)
			*vec_push(&legacy->uses) =
				(struct legacy_use){ code.header.sh_offset + relocation.r_offset,
						     map - legacy->maps.items };
		else
			memcpy(table + kept++ * sizeof(relocation), &relocation,
			       sizeof(relocation));
	}
	section.header.sh_size = kept * sizeof(Elf64_Rel);
	put_header(elf, &section, index, image);
}

int legacy_maps_extract(struct bytes *image, const char *path, struct legacy_maps *legacy)
{
	/* In a damaged file the tables that are rewritten can lie on top of the headers. */
	AUTO(bytes_clear)
	struct bytes original = { xmemdup(image->data, image->size), image->size };
	AUTO(object_elf_close) struct object_elf elf = object_elf_open(&original);
	const char *name;
	GElf_Sym symbol;
	int err;

	for (size_t i = 1; (name = object_symbol(&elf, i, &symbol)); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_SECTION &&
		    holds_maps(&elf, symbol.st_shndx))
			*vec_push(&legacy->maps) = (struct legacy_map){ .name = xstrdup(name),
									.section = symbol.st_shndx,
									.offset = symbol.st_value };
	}
	if (!legacy->maps.count)
		return 0;
	vec_sort(&legacy->maps, compare_maps);
	err = read_defs(&elf, path, legacy);
	for (size_t i = 1; !err && i < elf.section_count; i++) {
		struct object_section section = object_section(&elf, i);

		if (section.header.sh_type == SHT_REL && section.size) {
			take_relocations(&elf, i, image, legacy);
		} else if (holds_maps(&elf, i)) {
			section.header.sh_type = SHT_LLVM_ADDRSIG;
			put_header(&elf, &section, i, image);
		}
	}
	return err;
}

int legacy_maps_find_inner(const struct legacy_maps *legacy, const struct legacy_def *outer)
{
	vec_for(map, &legacy->maps) {
		if (outer->inner_id && map->def.id == outer->inner_id)
			return (int)(map - legacy->maps.items);
	}
	return -1;
}

void legacy_maps_link(const struct legacy_maps *legacy, const int *fds, unsigned char *image)
{
	vec_for(use, &legacy->uses) {
		struct bpf_insn insn;

		memcpy(&insn, image + use->file_offset, sizeof(insn));
		insn.src_reg = BPF_PSEUDO_MAP_FD;
		insn.imm = fds[use->map];
		memcpy(image + use->file_offset, &insn, sizeof(insn));
	}
}

int legacy_maps_find_slot(const struct legacy_maps *legacy, const struct bpf_program *program,
			  __u32 *key)
{
	char *end;
	unsigned long id = strtoul(bpf_program__section_name(program), &end, 0);

	if (!id || *end != '/' || !end[1])
		return -1;
	*key = strtoul(end + 1, &end, 0);
	vec_for(map, &legacy->maps) {
		if (!*end && map->def.type == BPF_MAP_TYPE_PROG_ARRAY && map->def.id == id)
			return (int)(map - legacy->maps.items);
	}
	return -1;
}

void legacy_maps_clear(struct legacy_maps *legacy)
{
	vec_for(map, &legacy->maps)
		free(map->name);
	vec_free(&legacy->maps);
	vec_free(&legacy->uses);
}
