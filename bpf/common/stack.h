/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sends the record of a call, with what perf leaves out of its stack. perf's copy ends at the first
 * page that is not in memory, such as one in the middle of a caller's unused buffer.
 */
#pragma once

#include "common/args.h"
#include "common/registers.h"

const volatile bool sends_stack_rest;

/* User space gives it room for a stack_buffer where one is needed. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} stack_buffers SEC(".maps");

/* Bit i: page i from `address` on is in memory. There is no branch for the verifier to follow. */
static __always_inline __u64 pages_present(__u64 address)
{
	__u64 present = 0;

	repeat(i, STACK_REST_PAGES + 1) {
		char byte;
		__u64 failed = (__u64)bpf_probe_read_user(&byte, 1,
							  (void *)address + i * STACK_PAGE_BYTES) >>
			       63;

		core_opaque(failed);
		present |= (failed ^ 1) << i;
	}
	return present;
}

/* Returns false, and sends nothing, if perf's copy will have all that can be read. */
static __noinline bool send_with_stack_rest(void *ctx, void *records, struct call_record *call,
					    __u64 stack_pointer)
{
	__u64 next_page = (stack_pointer | (STACK_PAGE_BYTES - 1)) + 1;
	__u64 present = pages_present(next_page);
	struct stack_buffer *buffer = element(&stack_buffers, 0);
	struct stack_rest *rest;
	__u32 count = 0;

	/* Adding 1 clears the bits below the first absent page. */
	present &= present + 1;
	/* A uprobe's program can be preempted, and so can find the CPU's buffer in use. */
	if (!present || !buffer || __sync_val_compare_and_swap(&buffer->busy, 0, 1))
		return false;
	rest = &buffer->record.rest;
	rest->address = next_page + STACK_PAGE_BYTES;
	rest->present = present >> 1;
	for (; count < STACK_REST_PAGES && present >> 1 >> count; count++) {
		__u64 failed = (__u64)bpf_probe_read_user(rest->pages[count], STACK_PAGE_BYTES,
							  (void *)rest->address +
								  count * STACK_PAGE_BYTES) >>
			       63;

		core_opaque(failed);
		rest->present &= ~(failed << count);
	}
	bpf_probe_read_kernel(&buffer->record.call, sizeof(call->run) + arg_settings.size, call);
	core_send(ctx, records, &buffer->record.call.run,
		  offsetof(struct stack_record, rest.pages) - sizeof(call->run) +
			  count * STACK_PAGE_BYTES);
	__sync_lock_test_and_set(&buffer->busy, 0);
	return true;
}

/* `stack_pointer` is the thread's in user space, or 0 if it has none. */
static __always_inline void call_send(void *ctx, void *records, struct call_record *call,
				      __u64 stack_pointer)
{
	if (!sends_stack_rest || !stack_pointer ||
	    !send_with_stack_rest(ctx, records, call, stack_pointer))
		core_send(ctx, records, &call->run, arg_settings.size);
}
