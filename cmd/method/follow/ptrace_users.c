// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* All is read from memory: an open of the program's file may have to wait for the keeper. */
#include "method/follow/ptrace_users.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/types.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "target/func/process_files.h"

#define MAX_ENVIRONMENT (128 << 10)
/* The largest programs have some megabytes of dynamic names. */
#define MAX_NAMES (64 << 20)

static char *read_words(int fd, __u64 start, size_t size, size_t *length)
{
	char *text = xrealloc(NULL, size + 1, 1);
	ssize_t got = pread(fd, text, size, (off_t)start);

	*length = MAX(got, 0);
	text[*length] = '\0';
	return text;
}

/* Whether a word that holds `part` matches. Searching for that first spares most of the matching.
 */
static bool has_word(const char *text, size_t length, const char *part, const char *pattern)
{
	const char *end = text + length;

	for (const char *at = text; (at = memmem(at, end - at, part, strlen(part)));
	     at += strlen(at)) {
		const char *before = memrchr(text, '\0', at - text);

		if (!fnmatch(pattern, before ? before + 1 : text, FNM_EXTMATCH))
			return true;
	}
	return false;
}

/* A sanitizer that is linked into the program has a ptrace() of its own. */
enum ptrace_use names_use_ptrace(const char *names, size_t length)
{
	if (!length || names[length - 1])
		return PTRACE_UNUSED;
	if (has_word(names, length, "san", "@(lib[al]san.so*|libclang_rt.asan*|__[al]san_init)"))
		return PTRACE_ON_ITSELF;
	return has_word(names, length, "ptrace", "*ptrace") ? PTRACE_ON_ANY : PTRACE_UNUSED;
}

enum ptrace_use process_uses_ptrace(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/environ", pid);
	AUTO_CLOSE int environ_fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int mem_fd = process_open_memory(pid, O_RDONLY);
	AUTO_FREE char *settings = NULL;
	AUTO_FREE char *names = NULL;
	size_t settings_length;
	size_t length;
	__u64 bias = 0;
	__u64 start = 0;
	__u64 size = 0;

	process_read_dynamic(pid, DT_STRTAB, &start, &bias);
	process_read_dynamic(pid, DT_STRSZ, &size, &bias);
	/* glibc's loader relocates the entry in place. */
	names = read_words(mem_fd, start < bias ? start + bias : start, MIN(size, MAX_NAMES),
			   &length);
	settings = read_words(environ_fd, 0, MAX_ENVIRONMENT, &settings_length);
	if (names_use_ptrace(names, length))
		return names_use_ptrace(names, length);
	return has_word(settings, settings_length,
			"LD_PRELOAD=", "LD_PRELOAD=*@(lib[al]san.so|libclang_rt.asan)*")
		       ? PTRACE_ON_ITSELF
		       : PTRACE_UNUSED;
}
