/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells user space what a hashed key stands for, when the key gets its slice. */
#pragma once

#include "arg_abi.h"
#include "common/store.h"

/* User space puts a buffer of the right size in its place. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} key_details SEC(".maps");

static __always_inline struct key_detail *detail_reserve(const struct run_keys *run,
							 enum dimension by, __u64 size)
{
	struct key_detail *detail;

	if (!store_keeps(by) || !(run->known & KEY_IS_NEW(by)) || run->keys[by] < 0)
		return NULL;
	detail = bpf_ringbuf_reserve(&key_details, size, 0);
	if (!detail)
		return NULL;
	detail->key = run->keys[by];
	detail->time_ns = bpf_ktime_get_ns();
	detail->pid = current_pid();
	detail->dimension = by;
	return detail;
}

/* A record that ends with the member `last`, for the caller to fill and submit; or NULL. */
#define DETAIL_RESERVE(run, by, last) \
	detail_reserve(run, by,       \
		       offsetof(struct key_detail, last) + sizeof(((struct key_detail *)0)->last))
