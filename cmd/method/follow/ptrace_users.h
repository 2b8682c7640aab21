/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread has one tracer at most, so a program that traces its own cannot be followed. */
#pragma once

#include <sys/types.h>

enum ptrace_use {
	PTRACE_UNUSED,
	PTRACE_ON_ITSELF, /* LeakSanitizer stops the process's own threads */
	PTRACE_ON_ANY, /* the program imports ptrace(), as strace and gdb do */
};

enum ptrace_use process_uses_ptrace(pid_t pid);
/* By a table of the names in its file. */
enum ptrace_use names_use_ptrace(const char *names, size_t length);
