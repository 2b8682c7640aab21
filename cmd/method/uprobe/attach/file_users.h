/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who runs a file, and who reads it, as far as /proc shows. Nothing is logged. */
#pragma once

#include "host/processes.h"
#include "target/func/binary.h"

enum file_use {
	USE_NONE,
	USE_HIDDEN, /* we may not look */
	USE_READS, /* it has the file open or mapped, and does not run it */
	USE_RUNS,
};

enum file_use file_use_by(pid_t pid, const struct binary *binary);
/*
 * Quicker, since it does not look for readers. For a program it goes by /proc/PID/exe, so a
 * dynamic loader that was run as a command gives USE_HIDDEN until it has loaded the file.
 */
enum file_use file_run_by(pid_t pid, const struct binary *binary);
/* Whether the thread, which waits in a system call, made it from the dynamic loader. */
bool thread_is_in_loader(pid_t tid);
/* Whether that call is an open for writing alone, whose descriptor cannot be mapped. */
bool thread_opens_write_only(pid_t tid);
/* Whether it lies where the whole machine finds its libraries. */
bool file_is_system_library(const struct binary *binary);
