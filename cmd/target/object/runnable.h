/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What BPF_PROG_TEST_RUN can run, and what it must not be given. */
#pragma once

#include "base/note.h"
#include "target/object/prog_type.h"

enum runnable_input {
	INPUT_CONTEXT, /* no packet */
	INPUT_READ_ONLY, /* a packet that the program cannot change */
	INPUT_XDP,
	INPUT_SKB,
	INPUT_SKB_L3, /* the kernel takes the Ethernet header off */
};

/* How far up the network stack a packet has come when the hook sees it. */
enum runnable_layer {
	LAYER_WIRE,
	LAYER_LINK,
	LAYER_IP,
	LAYER_UDP,
	LAYER_TCP,
};

enum runnable_context {
	CONTEXT_XDP,
	CONTEXT_SKB,
	CONTEXT_FLOW_KEYS,
	CONTEXT_NETFILTER,
	CONTEXT_SK_LOOKUP,
	CONTEXT_RAW_TRACEPOINT,
	CONTEXT_SYSCALL,
};

struct runnable {
	enum bpf_prog_type type;
	enum runnable_input input;
	bool repeats; /* the kernel has a loop for it, and times that */
	enum runnable_context context;
	enum runnable_layer layer;
	const char *socket; /* the value of `type` that chooses it; NULL for the default */
	enum bpf_prog_type runs_as; /* 0 for its own type */
};

/* NULL if the kernel cannot test-run the program. `chosen` is what `type` gave, or zeroes. */
const struct runnable *runnable_of(const struct bpf_program *program,
				   const struct prog_type *chosen);
/* For a loaded socket filter: notes a socket that was assumed, or refuses what cannot be shown. */
int runnable_check_socket(const struct bpf_object *object, const char *path,
			  const struct prog_type *chosen, struct notes *notes);

/* Refuses an object that calls a kernel function whose effect a namespace does not contain. */
int runnable_check_kfuncs(const struct bpf_object *object, const char *path);
/* The same for helpers, once it is loaded. It also notes those that make a test run unusual. */
int runnable_check_helpers(const struct bpf_object *object, const char *path, struct notes *notes);
