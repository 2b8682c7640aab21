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
/* What a thread that waits in open() is after: USE_RUNS in glibc's loader, USE_NONE to write only.
 */
enum file_use file_use_of_opener(pid_t tid);
/* Whether it lies where the whole machine finds its libraries. */
bool file_is_system_library(const struct binary *binary);
