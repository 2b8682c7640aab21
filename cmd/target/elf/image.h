/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The contents of a binary, by the addresses that it was linked at. None of it is trusted. */
#pragma once

#include <elfutils/libdwfl.h>
#include <gelf.h>

#include "target/code/insn.h"

#ifdef __x86_64__
#define NATIVE_MACHINE EM_X86_64
#else
#define NATIVE_MACHINE EM_AARCH64
#endif

struct relocation {
	__u64 address;
	__u64 value; /* the address in this file that is stored there; 0 if it is another's */
	const char *symbol; /* whose address is stored there, or NULL */
	bool ifunc; /* what is stored is the result of calling `value` */
};

struct image {
	struct binary *binary;
	pid_t pid; /* the process in whose root to look for debug files first, or 0 */
	int lease_fd; /* -1 without a lease */
	Dwfl *dwfl;
	Dwfl_Module *module;
	Elf *elf;
	const __u8 *bytes;
	size_t size;
	bool is_x86;
	bool fixed_address;
	bool patches_code; /* it has text relocations */
	bool debug_file_sought;
	Dwarf *dwarf; /* see debug_info.h */
	bool dwarf_sought;
	bool lacks_split_unit;
	char *build_id; /* hexadecimal, or NULL */
	VEC(GElf_Phdr) segments; /* the loaded ones, which all lie within the file */
	VEC(struct code) stubs; /* the PLT sections */
	VEC(struct relocation) relocations; /* by address; see image_relocate() */
	bool relocated;
	Dwarf_CFI *unwind_tables[2]; /* .eh_frame and .debug_frame; NULL if absent or damaged */
	bool unwind_table_sought[2];
	struct x86_decoder *x86;
};

/* Logs why if the file is no program or library for this machine. Sets the binary's flags. */
int image_open(struct binary *binary, pid_t pid, struct image **out);
void image_free(struct image *image);
DEFINE_CLEANUP(struct image *, image_free)

/* Whether a file's first bytes are those of a program or library for this machine. */
bool image_is_native(int fd);

/* The first section of that name, or NULL. */
Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *header);
/* The bytes from `address` to the end of its segment; none if it is not in the file. */
struct code image_data(const struct image *image, __u64 address);
/* The same, in executable segments only. */
struct code image_code(const struct image *image, __u64 address);
/* `address` must be in the file. */
__u64 image_offset(const struct image *image, __u64 address);
bool image_is_stub(const struct image *image, __u64 address);
bool image_decode(const struct image *image, __u64 address, struct registers *registers,
		  struct insn *insn);

/* Fills in `relocations`, at the first call. */
void image_relocate(struct image *image);
/* The address in this file that the pointer at `address` holds once loaded, or 0. */
__u64 image_pointer(struct image *image, __u64 address);
/* The function that the PLT stub, or the jump through the GOT, at `address` leads to; or NULL. */
const char *image_import(struct image *image, __u64 address);
