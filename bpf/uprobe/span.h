/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A span begins at one point and ends at another, on one thread or goroutine. Its runs are kept as
 * calls are, and those that lie inside each other form a chain.
 */
#pragma once

#include "uprobe/go.h"
#include "uprobe/pairing.h"

/* Sets thread->frame and thread->depth, and returns the totals of the thread or the goroutine. */
static __always_inline struct nest *span_frame(struct thread *thread, __u64 goroutine, __u64 sp)
{
	__u64 top = 0;

	if (has_go && tracing)
		thread->record.run.goroutine = goroutine;
	if (!goroutine) {
		thread->frame = mix(thread->id);
		thread->depth = -sp;
		return &thread->nest;
	}
	bpf_probe_read_user(&top, sizeof(top), (void *)goroutine + offsetof(struct go_stack, high));
	thread->frame = mix(~in_process(thread, goroutine));
	thread->depth = top - sp;
	return goroutine_nest(in_process(thread, goroutine), thread);
}

/*
 * The place in its chain of the run that ends here, or CALL_CHAIN. That is the one that began at
 * this depth of the stack, so that a long jump ends none of those inside it. Where the two points
 * are in different functions there is no such run, and it is the latest.
 */
__noinline int span_ending_link(const struct thread *thread, __u32 group)
{
	const struct call *call = NULL;

	if (!thread)
		return CALL_CHAIN;
	repeat(link, CALL_CHAIN) {
		call = call_at(chain_slot(thread, group, link));
		if (!call)
			return link ? link - 1 : CALL_CHAIN;
		if (call->reach == thread->depth) {
			chain_abandon(thread, group, link + 1);
			return link;
		}
	}
	/* The chain is full, and a deeper run has found no room in it. */
	return call && thread->depth < call->reach ? CALL_CHAIN - 1 : CALL_CHAIN;
}

/* At an exit, the thread has been sampled. */
static __always_inline void span_close(void *ctx, struct thread *thread, struct nest *nest,
				       const struct point *point)
{
	__u32 link = span_ending_link(thread, point->group);
	int slot = chain_slot(thread, point->group, link);

	/* A run that found its chain full has no slot, and its end is no surplus. */
	if (slot < 0 && chain_slot(thread, point->group, 0) >= 0)
		return;
	if (span_note_end(thread, point, bpf_get_attach_cookie(ctx) % COOKIE_EMULATES_RET, slot))
		link_close(ctx, thread, nest, point, link);
	else
		slot_abandon(slot);
}
