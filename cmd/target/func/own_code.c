// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/own_code.h"

#include <errno.h>
#include <link.h>
#include <string.h>

/* Turns an address into an offset in the file. The first object is the program. */
static int find_offset(struct dl_phdr_info *info, size_t size, void *place)
{
	__u64 address = *(__u64 *)place - info->dlpi_addr;

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*(__u64 *)place = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

int own_code_open(const void *code, size_t size, struct binary **self, __u64 *offset)
{
	AUTO_FREE char *in_file = xcalloc(1, size);
	int err = binary_open("/proc/self/exe", "bpfprof", self);

	if (err)
		return log_err(err, "cannot open bpfprof's own file to calibrate: %s; mount /proc",
			       strerror(-err));
	*offset = (uintptr_t)code;
	dl_iterate_phdr(find_offset, offset);
	/* Started through its dynamic loader, the program is not the file that /proc/self/exe
	 * names. */
	if (pread((*self)->fd, in_file, size, (off_t)*offset) != (ssize_t)size ||
	    memcmp(in_file, code, size) != 0)
		return log_err(-ENOEXEC,
			       "cannot calibrate: /proc/self/exe is not bpfprof; run it directly");
	return 0;
}
