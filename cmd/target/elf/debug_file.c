// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <linux/types.h>

#include "base/vec.h"
#include "target/func/process_files.h"

#define DEBUG_ROOT "/usr/lib/debug"

DEFINE_CLEANUP(Elf *, elf_end)

char *debug_file_build_id(Elf *elf)
{
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
	char *text;

	if (size < 2 || size > 64)
		return NULL;
	text = xcalloc(2 * size + 1, 1);
	for (ssize_t i = 0; i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const __u8 *)bytes)[i]);
	return text;
}

static __u32 file_crc32(Elf *elf)
{
	size_t size = 0;
	const __u8 *bytes = (const __u8 *)elf_rawfile(elf, &size);
	__u32 table[256];
	__u32 crc = ~0U;

	for (__u32 i = 0; i < ARRAY_SIZE(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
	}
	for (size_t i = 0; bytes && i < size; i++)
		crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 0xff];
	return ~crc;
}

/* Symbols of another build would put probes in the middle of instructions. */
static bool is_same_build(int fd, const char *build_id, GElf_Word crc)
{
	AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	AUTO_FREE char *its_id = NULL;

	if (!elf || elf_kind(elf) != ELF_K_ELF)
		return false;
	if (!build_id)
		return file_crc32(elf) == crc;
	its_id = debug_file_build_id(elf);
	return its_id && !strcmp(its_id, build_id);
}

static int try_file(const char *path, pid_t pid, const char *build_id, GElf_Word crc)
{
	AUTO(binary_releasep) struct binary *file = NULL;

	if (process_open_file(pid, path, &file))
		return -1;
	if (!is_same_build(file->fd, build_id, crc)) {
		log_debug("%s belongs to another build", path);
		return -1;
	}
	log_debug("reading symbols from %s", path);
	return fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
}

int debug_file_open(Elf *elf, const char *path, pid_t pid, char **found)
{
	AUTO_FREE char *build_id = debug_file_build_id(elf);
	const char *slash = strrchr(path, '/');
	int folder = slash ? (int)(slash + 1 - path) : 0;
	GElf_Word crc = 0;
	const char *link = dwelf_elf_gnu_debuglink(elf, &crc);
	VEC(char *) places = { 0 };
	int fd = -1;

	if (build_id)
		*vec_push(&places) =
			xasprintf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
	if (link && !strchr(link, '/')) {
		if (strcmp(link, path + folder) != 0)
			*vec_push(&places) = xasprintf("%.*s%s", folder, path, link);
		*vec_push(&places) = xasprintf("%.*s.debug/%s", folder, path, link);
		*vec_push(&places) = xasprintf(DEBUG_ROOT "%.*s%s", folder, path, link);
	}
	vec_for(place, &places) {
		if (fd < 0 && pid)
			fd = try_file(process_own_path(pid, *place), pid, build_id, crc);
		if (fd < 0)
			fd = try_file(*place, 0, build_id, crc);
		if (fd >= 0 && !*found)
			*found = take_ptr(*place);
		free(*place);
	}
	vec_free(&places);
	return fd;
}
