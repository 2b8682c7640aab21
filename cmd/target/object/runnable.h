/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What BPF_PROG_TEST_RUN can run, and what it must not be given. */
#pragma once

#include <bpf/libbpf.h>

#include "base/note.h"

enum runnable_input {
	INPUT_CONTEXT, /* no packet */
	INPUT_READ_ONLY, /* a packet that the program cannot change */
	INPUT_XDP,
	INPUT_SKB,
	INPUT_SKB_L3, /* the kernel takes the Ethernet header off */
};

struct runnable {
	enum bpf_prog_type type;
	enum runnable_input input;
	bool repeats; /* the kernel has a loop for it, and times that */
};

/* Gives a program the type that its section names, where libbpf does not know the section. */
void runnable_guess_type(struct bpf_program *program);
/* NULL if the kernel cannot test-run the program. */
const struct runnable *runnable_of(const struct bpf_program *program);

/* Refuses an object that calls a kernel function whose effect a namespace does not contain. */
int runnable_check_kfuncs(const struct bpf_object *object, const char *path);
/* The same for helpers, once it is loaded. It also notes those that make a test run unusual. */
int runnable_check_helpers(const struct bpf_object *object, const char *path, struct notes *notes);
