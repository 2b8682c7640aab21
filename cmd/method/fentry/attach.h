/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts a copy of the two probes around one BPF function. Nothing is logged. */
#pragma once

#include <linux/bpf.h>

#include "method/fentry/arrays.h"

struct fentry_hook {
	int link_fd;
	int prog_fd; /* kept only where the program cannot be opened by its id */
	__u32 prog_id;
};

struct fentry_pair {
	struct fentry_hook entry;
	struct fentry_hook exit;
};

#define FENTRY_DETACHED                                                   \
	((struct fentry_pair){ .entry = { .link_fd = -1, .prog_fd = -1 }, \
			       .exit = { .link_fd = -1, .prog_fd = -1 } })

/* A function to attach to. */
struct fentry_place {
	__u32 site;
	int target_fd;
	__u32 btf_id;
	__u32 ret_slot; /* see PATCH_RET_SLOT */
	enum fentry_device device;
	bool guard; /* other threads may get the CPU during a run */
	__u32 funcs; /* the sites, from this one on, whose context it finds; may be 0 */
};

/* Puts the constants of enum fentry_patch into a copy of a probe. */
void fentry_patch(struct bpf_insn *insns, size_t count, const __u64 patches[static PATCH_COUNT]);
/* `pair` must be FENTRY_DETACHED, and stays so after a failure. */
int fentry_attach(const struct fentry_arrays *arrays, const struct fentry_place *place,
		  struct fentry_pair *pair);
void fentry_detach(struct fentry_pair *pair);
/* The information of a probe's own program; zeroes if it is not attached. */
struct bpf_prog_info fentry_hook_info(const struct fentry_hook *hook);
