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
#include "target/func/process_files.h"

#define MAX_ENVIRONMENT (128 << 10)
/* The largest programs have some megabytes of dynamic names. */
#define MAX_NAMES (64 << 20)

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

bool process_uses_ptrace(pid_t pid)
{
	static const char *const names[] = { "*ptrace",	    "lib[al]san.so*", "libclang_rt.asan*",
					     "__lsan_init", "__asan_init",    NULL };
	static const char *const settings[] = { "LD_PRELOAD=*lib[al]san.so*",
						"LD_PRELOAD=*libclang_rt.asan*", NULL };
	AUTO_FREE char *path = xasprintf("/proc/%d/environ", pid);
	AUTO_CLOSE int environ_fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int mem_fd = process_open_memory(pid, O_RDONLY);
	__u64 bias = 0;
	__u64 start = 0;
	__u64 size = 0;

	process_read_dynamic(pid, DT_STRTAB, &start, &bias);
	process_read_dynamic(pid, DT_STRSZ, &size, &bias);
	/* glibc's loader relocates the entry in place. */
	return has_word(mem_fd, start < bias ? start + bias : start, MIN(size, MAX_NAMES), names) ||
	       has_word(environ_fd, 0, MAX_ENVIRONMENT, settings);
}
