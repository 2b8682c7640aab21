/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Private programs that do nothing: the baseline of every calibration. Nothing is logged. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

/* Both functions of an empty program have fixed type ids in its BTF. */
enum {
	EMPTY_ENTRY_BTF_ID = 1,
	EMPTY_CALLEE_BTF_ID = 2
};

struct empty_shape {
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type; /* for the types that need one */
	__u32 attach_btf_id; /* for fentry and fexit: a function of the kernel, or of `attach_fd` */
	int attach_fd;
	bool btf; /* so that fentry can attach */
	bool callee; /* the entry function calls an empty subprogram; needs `btf` */
	__u32 arg_count; /* of the subprogram if there is one, else of the entry function */
};

/* Loads `return 0`. Returns the descriptor or a negative errno. */
int empty_load(const struct empty_shape *shape);

/*
 * Test-runs a program that takes a packet, on a small one. `mean_ns`, which may be NULL, gets the
 * kernel's time for one round of its loop. Never give it a program that somebody else loaded.
 */
int empty_run(int fd, __u32 repeat, __u32 *mean_ns);
/* Test-runs a raw tracepoint program once. */
int empty_run_without_packet(int fd);
