/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The sections and symbols of a BPF object in memory. A damaged part reads as an empty one. */
#pragma once

#include <gelf.h>

#include "host/input.h"

struct object_elf {
	Elf *elf;
	size_t section_count;
	size_t names; /* the section that has the sections' names */
	size_t symbol_names;
	Elf_Data *symbols;
};

struct object_section {
	const char *name;
	GElf_Shdr header;
	unsigned char *data;
	size_t size;
};

/* It points into the image. */
struct object_elf object_elf_open(const struct bytes *image);
void object_elf_close(struct object_elf *elf);
struct object_section object_section(const struct object_elf *elf, size_t index);
/* Returns its name, or NULL past the last symbol. */
const char *object_symbol(const struct object_elf *elf, size_t index, GElf_Sym *symbol);
