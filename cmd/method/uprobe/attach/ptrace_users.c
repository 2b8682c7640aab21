// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* All is read from memory: an open of the program's file may have to wait for the keeper. */
#include "method/uprobe/attach/ptrace_users.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/types.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

#define MAX_ENVIRONMENT (128 << 10)
/* The largest programs have some megabytes of dynamic names. */
#define MAX_NAMES (64 << 20)

static int open_in_proc(pid_t pid, const char *name)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool has_word(int fd, __u64 start, size_t size, const char *const *words)
{
	AUTO_FREE char *text = xcalloc(1, size + 1);
	ssize_t length = pread(fd, text, size, (off_t)start);

	for (const char *at = text; at < text + MAX(length, 0); at += strlen(at) + 1) {
		for (const char *const *word = words; *word; word++) {
			if (!fnmatch(*word, at, 0))
				return true;
		}
	}
	return false;
}

/* The address of the program's dynamic section, or 0. */
static __u64 find_dynamic(pid_t pid, int mem_fd, __u64 *bias)
{
	AUTO_CLOSE int fd = open_in_proc(pid, "auxv");
	__u64 headers = 0;
	__u64 count = 0;
	__u64 dynamic = 0;
	Elf64_auxv_t aux;
	Elf64_Phdr header;

	while (fd >= 0 && read(fd, &aux, sizeof(aux)) == sizeof(aux)) {
		headers = aux.a_type == AT_PHDR ? aux.a_un.a_val : headers;
		count = aux.a_type == AT_PHNUM ? aux.a_un.a_val : count;
	}
	for (__u64 i = 0; i < count && pread(mem_fd, &header, sizeof(header),
					     (off_t)(headers + i * sizeof(header))) > 0;
	     i++) {
		*bias = header.p_type == PT_PHDR ? headers - header.p_vaddr : *bias;
		dynamic = header.p_type == PT_DYNAMIC ? header.p_vaddr : dynamic;
	}
	return dynamic ? dynamic + *bias : 0;
}

bool process_uses_ptrace(pid_t pid)
{
	static const char *const names[] = { "*ptrace",	    "lib[al]san.so*", "libclang_rt.asan*",
					     "__lsan_init", "__asan_init",    NULL };
	static const char *const settings[] = { "LD_PRELOAD=*lib[al]san.so*",
						"LD_PRELOAD=*libclang_rt.asan*", NULL };
	AUTO_CLOSE int environ_fd = open_in_proc(pid, "environ");
	AUTO_CLOSE int mem_fd = open_in_proc(pid, "mem");
	__u64 bias = 0;
	__u64 address = find_dynamic(pid, mem_fd, &bias);
	__u64 start = 0;
	__u64 size = 0;
	Elf64_Dyn entry;

	for (; address && pread(mem_fd, &entry, sizeof(entry), (off_t)address) > 0 && entry.d_tag;
	     address += sizeof(entry)) {
		start = entry.d_tag == DT_STRTAB ? entry.d_un.d_ptr : start;
		size = entry.d_tag == DT_STRSZ ? entry.d_un.d_val : size;
	}
	/* glibc's loader relocates the entry in place. */
	return has_word(mem_fd, start < bias ? start + bias : start, MIN(size, MAX_NAMES), names) ||
	       has_word(environ_fd, 0, MAX_ENVIRONMENT, settings);
}
