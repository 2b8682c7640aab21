/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Go moves a goroutine's stack when it grows, so there a frame is known by its depth in its
 * goroutine. Compiled Go code keeps the goroutine in a register. On x86-64, assembly need not.
 */
#pragma once

#include "uprobe/thread.h"

/* The start of the runtime's struct g. */
struct go_stack {
	__u64 low;
	__u64 high;
};

/* Goroutines take turns on a thread, and one's probes are no cost of another's calls. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, GOROUTINE_LIMIT);
	__type(key, __u64);
	__type(value, struct nest);
} goroutines SEC(".maps");

/* By process and stack pointer: the goroutine on which a call of an assembly function began. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, GOROUTINE_LIMIT);
	__type(key, __u64);
	__type(value, __u64);
} assembly_calls SEC(".maps");

static __always_inline struct nest *goroutine_nest(__u64 key, struct thread *thread)
{
	struct nest *nest = find_or_add(&goroutines, &key);

	if (!nest)
		return &thread->nest;
	if (!nest->id) {
		nest->id = key + bpf_ktime_get_ns();
		__sync_fetch_and_add(&stacks, 1);
	}
	return nest;
}

static __always_inline bool goroutine_has(__u64 goroutine, __u64 sp)
{
	struct go_stack stack;

	bpf_probe_read_user(&stack, sizeof(stack), (void *)goroutine);
	return sp >= stack.low && sp < stack.high;
}

static __always_inline __u64 goroutine_frame(const struct thread *thread, __u64 goroutine, __u64 sp)
{
	__u64 top;

	bpf_probe_read_user(&top, sizeof(top), (void *)goroutine + offsetof(struct go_stack, high));
	return mix(in_process(thread, goroutine) + top - sp);
}

/*
 * The goroutine that assembly code runs on, or 0. `guess` is what the register holds. Only a call
 * into Go code can move the stack, and that leaves the register right. So where it is wrong at an
 * exit, the stack pointer is still the entry's.
 */
__noinline __u64 assembly_goroutine(const struct thread *thread, __u64 guess, __u64 sp,
				    __u32 is_entry)
{
	__u64 goroutine = goroutine_has(guess, sp) ? guess : 0;
	__u64 *at_entry;
	__u64 key;

	if (!thread)
		return 0;
	key = in_process(thread, sp);
	if (is_entry)
		bpf_map_update_elem(&assembly_calls, &key, &goroutine, BPF_ANY);
	if (is_entry || goroutine)
		return goroutine;
	at_entry = bpf_map_lookup_elem(&assembly_calls, &key);
	return at_entry ? *at_entry : 0;
}
