/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread has one tracer at most, so a program that traces its own cannot be followed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether its program imports ptrace(), as strace and gdb do, or has LeakSanitizer. */
bool process_uses_ptrace(pid_t pid);
