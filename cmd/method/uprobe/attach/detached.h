/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel writes no page of another process for a thread that has a fatal signal pending. If one
 * arrives while a link is being made or closed, the breakpoints stay, and the kernel logs "leaking
 * uprobe". So those system calls are made by a process that no signal for bpfprof reaches.
 */
#pragma once

#define DETACHED_NAME "uprobe-link"

/*
 * Returns call(context), from a process that shares our memory and descriptors. It goes on if we
 * are killed, so `call` must take no lock, not even malloc()'s.
 */
int detached_call(int (*call)(void *context), void *context);
