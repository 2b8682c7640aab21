/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the trampolines and the injector know of the hook that `method patch` puts into a process.
 */
#pragma once

#include <linux/types.h>

enum hook_stub {
	STUB_COUNT, /* an entry, where calls are only counted */
	STUB_ENTRY,
	STUB_RET,
	STUB_JUMP, /* a jump that ends a call */
	STUB_AGAIN, /* a branch back to the function's entry */
	HOOK_STUBS,
	STUB_NONE = HOOK_STUBS,
};

/* The start of each copy of the hook's code, which the process cannot write. */
struct hook_process {
	__u64 shared; /* where the memory that all processes share with bpfprof is mapped */
	__u64 state; /* private, all zeroes at first and MADV_WIPEONFORK; starts with hook_identity
		      */
	__s32 tid_offset; /* from a thread's pointer to its id, in libc's structure; 0 if unknown */
	__u32 no_clock; /* the process must not read the time stamp counter */
};

/* The injector writes it where it sees a process begin. Otherwise it stays 0. */
struct hook_identity {
	__u32 pid; /* in bpfprof's namespace */
	__u32 own_pid; /* in its own */
	char comm[16];
};
