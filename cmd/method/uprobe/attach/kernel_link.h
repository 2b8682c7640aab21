/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Putting a BPF program on instructions of a file. Nothing is logged, and any thread may call. */
#pragma once

#include <linux/types.h>
#include <sys/types.h>

#include "method/uprobe/attach/closer.h"

/* Earlier kernels have none, or one that follows a single thread of a process. */
#define UPROBE_MULTI_SINCE "Linux 6.10 (or 6.6.35)"

enum uprobe_kind {
	UPROBE_MULTI, /* one link for all the instructions of a file */
	UPROBE_CLASSIC, /* a perf event for each */
};

struct uprobe_request {
	enum uprobe_kind kind;
	int prog_fd; /* loaded with uprobe_attach_type(kind) */
	const char *path;
	const __u64 *offsets;
	const __u64 *cookies; /* or NULL */
	const __u64 *semaphores; /* or NULL: the file offset of each USDT probe's, or 0 */
	size_t count;
	pid_t pid; /* 0 for every process */
	bool on_return;
};

/* The expected_attach_type for a program that is to be attached in that way. */
unsigned int uprobe_attach_type(enum uprobe_kind kind);
/* Appends the descriptors that keep the probes in place. Classic ones can fail part of the way. */
int uprobe_attach(const struct uprobe_request *request, struct fds *links);
/* Whether an error of uprobe_attach() means that the kernel will not probe some instruction. */
bool uprobe_refuses_insn(int err);

/* Loads a program that does nothing. Returns its descriptor or a negative errno. */
int uprobe_load_idle(enum uprobe_kind kind);
/*
 * Whether this kernel and these privileges allow such probes: 0 or a negative errno. Early
 * uprobe_multi, which follows one thread of a process only, counts as -EOPNOTSUPP.
 */
int uprobe_try_multi(void);
int uprobe_try_classic(void);
/* Why this kernel cannot run the probes at all, with the remedy; or NULL. */
const char *uprobe_kernel_refusal(void);
