/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A small library whose one section is the fuzzer's input, so that no mutation is spent on the
 * rest. */
#pragma once

#include <elf.h>
#include <sys/mman.h>

#include "target/func/catalog.h"

#define CODE_START 0x1000
#define DATA_START 0x3000
#define DATA_END 0x5000
/* The section lies in the file where its address says. */
#define SECTION_START 0x2100
#define SECTION_ROOM (DATA_START - SECTION_START)

struct library {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	Elf64_Shdr sections[3];
	char names[64];
};

/* Returns the descriptor of a file. Its code is all nops. */
static inline int library_with_section(const char *name, Elf64_Word type, const __u8 *data,
				       size_t size)
{
	static __u8 bytes[DATA_END];
	size_t used = size < SECTION_ROOM ? size : SECTION_ROOM;
	struct library library = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_version = EV_CURRENT,
			    .e_phoff = offsetof(struct library, segments),
			    .e_shoff = offsetof(struct library, sections),
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 2,
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = 3,
			    .e_shstrndx = 2 },
		.segments = { { PT_LOAD, PF_R | PF_X, 0, 0, 0, DATA_START, DATA_START, 0x1000 },
			      { PT_LOAD, PF_R | PF_W, DATA_START, DATA_START, DATA_START,
				DATA_END - DATA_START, DATA_END - DATA_START, 0x1000 } },
		.sections = { [1] = { 1, type, SHF_ALLOC, SECTION_START, SECTION_START, used,
				      .sh_addralign = 4 },
			      [2] = { 0, SHT_STRTAB, .sh_offset = offsetof(struct library, names),
				      .sh_size = sizeof(library.names) } },
	};
	int fd = memfd_create("fuzz", MFD_CLOEXEC);

#ifdef __x86_64__
	library.header.e_machine = EM_X86_64;
	memset(bytes + CODE_START, 0x90, SECTION_START - CODE_START);
#else
	library.header.e_machine = EM_AARCH64;
	for (size_t at = CODE_START; at < SECTION_START; at += 4)
		memcpy(bytes + at, &(__u32){ 0xd503201f }, 4);
#endif
	snprintf(library.names + 1, sizeof(library.names) - 1, "%s", name);
	memcpy(bytes, &library, sizeof(library));
	memset(bytes + SECTION_START, 0, SECTION_ROOM);
	memcpy(bytes + SECTION_START, data, used);
	if (write(fd, bytes, sizeof(bytes)) != sizeof(bytes))
		abort();
	return fd;
}

/* The library is whole whatever its section holds, so it must open. */
static inline struct catalog *catalog_with_section(const char *name, Elf64_Word type,
						   const __u8 *data, size_t size)
{
	AUTO_CLOSE int fd = library_with_section(name, type, data, size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	AUTO(binary_releasep) struct binary *binary = NULL;
	struct catalog *catalog = NULL;

	log_set_level(LOG_SILENT);
	if (binary_open(path, "fuzz", &binary) || catalog_open(binary, 0, &catalog))
		abort();
	return catalog;
}
