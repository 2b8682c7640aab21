/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel raises a USDT semaphore in the first writable mapping of its page of the file. lld
 * lets the RELRO segment end in the page where the data begins, so while a file is being loaded,
 * that is the wrong mapping. Nothing is logged, and any thread may call.
 */
#pragma once

#include "method/uprobe/state.h"

/* Whether the range has a semaphore in such a page. */
bool semaphores_are_ambiguous(const struct uprobes *uprobes, const struct point_range *range);

struct semaphores_found {
	bool awaits_library; /* a library with such a semaphore is not mapped yet */
	bool was_late; /* one was raised only after the file's code could run */
};

/* Raises those that the kernel has missed. It lowers them itself, once RELRO is read-only. */
struct semaphores_found semaphores_raise(const struct uprobes *uprobes, pid_t pid);
