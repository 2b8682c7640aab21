/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One BPF_PROG_TEST_RUN system call. */
#pragma once

#include <bpf/bpf.h>

#include "bench/input/context.h"
#include "bench/input/packets.h"

struct call {
	const struct runnable *runnable;
	const struct packets *packets;
	const struct context *context;
	struct bpf_test_run_opts options;
	/* Those of the latest input. */
	unsigned char packet[PACKET_MAX_BYTES];
	unsigned char packet_out[PACKET_MAX_BYTES];
	union context_data context_in, context_out;
	bool misses_hook; /* the packet would never reach the program */
};

/* Gets ready to run one input `repeat` times. `copy_out` is for call_changed_input(). */
void call_prepare(struct call *call, size_t input, __u32 repeat, bool copy_out);
/* Nothing is logged. Only for programs that bpfprof loaded. */
int call_run(struct call *call, int prog_fd);
bool call_changed_input(const struct call *call);
/* A hash of the verdict and, after `copy_out`, of all that call_changed_input() looks at. */
__u64 call_outcome(const struct call *call);
/* Logs why call_run() gave `err`, and returns that. */
int call_explain(const struct call *call, int err);

static inline __s32 call_result(const struct call *call)
{
	return (__s32)call->options.retval;
}
