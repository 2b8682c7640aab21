/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A hook of bpfprof's own that costs what an agent's does. For a uprobe it is a function with the
 * same kind of instruction, and for a tracer of a BPF program an empty program. For the others
 * it is setitimer(2), which few programs call or trace, and which bpfprof calls to stop a timer
 * that it never starts. Nothing is logged.
 */
#pragma once

#include "method/uprobe/attach/closer.h"
#include "target/attach_info.h"

enum hook_variant {
	HOOK_PLAIN,
	HOOK_MULTI,
	HOOK_SYSCALL_ENTRY, /* the tracepoint of one system call */
	HOOK_SYSCALL_EXIT,
	HOOK_IN_PROGRAM,
};

/* Hooks of one class cost the same. */
struct hook_class {
	enum attachment_kind kind; /* at entry */
	enum hook_variant variant;
	enum probed_insn insn;
	bool has_returns; /* some program is on the return too */
};

struct calibration_target {
	struct hook_class class;
	unsigned int passes; /* through the hook, in one call */
	int programs[2]; /* for HOOK_IN_PROGRAM: one without a hook, and one with */
	struct fds links;
};

struct calibration_target calibration_target_open(struct hook_class class);
/* Attaches one more empty program. Returns NULL, or else why not, for the caller to free. */
char *calibration_target_attach(struct calibration_target *hook_target, bool on_return);
/* Runs through the hook or, for comparison, through like code that has none. */
void calibration_target_call(const struct calibration_target *hook_target, bool hooked);
/* Returns once the kernel has taken the hook out. */
void calibration_target_clear(struct calibration_target *hook_target);
