/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A thread's open calls, in the order of their stack pointers. When the thread turns up above some
 * of them, those were left by an exception or belong to a coroutine that has yielded, and nothing
 * tells which. So they wait in a table of the process, until an exit has their stack pointer.
 * A coroutine can go on on another thread before that, which then takes its call from this one.
 */
#pragma once

#include "cells.h"

/* A chain of tail calls has one stack pointer, and so must fit into one set. */
#define SET_WAYS 16
#define SET_BITS 12
#define SLOT_BUSY 1
/* Some exits belong to no call at all. After so many in a row, other threads are seldom searched.
 */
#define MAX_MISSES 64
_Static_assert(SET_WAYS << SET_BITS == SUSPENDED_SLOTS, "the sets fill the table");

ALWAYS_INLINE struct frame *top_frame(hook_t *hook, const struct hook_thread *thread)
{
	return private_at(hook, thread->top);
}

/* The caller fills it, and then moves `top`. NULL if there is no room. */
ALWAYS_INLINE struct frame *next_frame(hook_t *hook, struct hook_thread *thread)
{
	if (unlikely(thread->top >= thread->last) && !frames_grow(hook, thread))
		return NULL;
	return top_frame(hook, thread) + 1;
}

ALWAYS_INLINE bool has_frames(const struct hook_thread *thread)
{
	return thread->top > thread->bottom;
}

ALWAYS_INLINE bool frame_is_open_at(const struct frame *frame, __u64 sp)
{
	return frame->sp == sp && !(frame->marks & FRAME_TAKEN);
}

/* False if another thread was first. */
ALWAYS_INLINE bool frame_take(struct frame *frame)
{
	return !(__atomic_fetch_or(&frame->marks, FRAME_TAKEN, __ATOMIC_ACQ_REL) & FRAME_TAKEN);
}

ALWAYS_INLINE void frame_abandon(hook_t *hook, __u32 func)
{
	if (func < hook->settings.func_count)
		shared_add(&shared_of(hook)->funcs[func].no_exit);
}

/*
 * `left` has not ended, and was the callee of what is now the innermost call. Its time until now is
 * in that call's self time, and nothing tells when it was left.
 */
COLD void frame_add_unsure(hook_t *hook, const struct hook_thread *thread, const struct frame *left)
{
	const struct frame *caller = top_frame(hook, thread);
	__s64 ticks;

	if (!has_frames(thread) || !left->weight || !has_clock(hook) ||
	    caller->func >= hook->settings.func_count)
		return;
	ticks = (__s64)(((ticks_after() - left->start) << TICK_FRACTION_BITS) -
			(thread->probes - left->probes) - (thread->done - left->done));
	if (ticks > 0)
		__atomic_fetch_add(&shared_of(hook)->funcs[caller->func].unsure_self,
				   ticks * caller->weight, __ATOMIC_RELAXED);
}

ALWAYS_INLINE __u32 set_of(__u64 sp)
{
	return hash_of(sp >> 4 ^ sp >> 32, SET_BITS) * SET_WAYS;
}

/* Whoever has put SLOT_BUSY there owns the slot. */
ALWAYS_INLINE bool slot_take(struct state *state, __u32 slot, __u64 sp)
{
	return sp != SLOT_BUSY &&
	       __sync_bool_compare_and_swap(&state->suspended_sps[slot], sp, SLOT_BUSY);
}

ALWAYS_INLINE void slot_give(struct state *state, __u32 slot, __u64 sp)
{
	__atomic_store_n(&state->suspended_sps[slot], sp, __ATOMIC_RELEASE);
}

/* An earlier call at that place on the stack is over for certain. In a full set, the oldest goes.
 */
COLD void frame_suspend(hook_t *hook, const struct hook_thread *thread, const struct frame *frame,
			__u32 link)
{
	struct state *state = state_of(hook);
	__u32 first = set_of(frame->sp);
	__u32 chosen = first;
	__u64 old_sp;

	state->has_suspended = true;
	for (__u32 slot = first; slot < first + SET_WAYS; slot++) {
		if (!link && state->suspended_sps[slot] == frame->sp &&
		    slot_take(state, slot, frame->sp)) {
			frame_abandon(hook, state->suspended[slot].func);
			slot_give(state, slot, 0);
		}
		if (state->suspended_sps[chosen] &&
		    (!state->suspended_sps[slot] ||
		     state->suspended[slot].start < state->suspended[chosen].start))
			chosen = slot;
	}
	old_sp = state->suspended_sps[chosen];
	if (!slot_take(state, chosen, old_sp)) {
		frame_abandon(hook, frame->func);
		return;
	}
	if (old_sp)
		frame_abandon(hook, state->suspended[chosen].func);
	copy_words(&state->suspended[chosen], frame, sizeof(*frame));
	state->suspended[chosen].thread = thread - state->threads;
	state->suspended[chosen].link = link;
	state->suspended[chosen].marks &= ~FRAME_TAKEN;
	slot_give(state, chosen, frame->sp);
}

COLD void frames_suspend_below(hook_t *hook, struct hook_thread *thread, __u64 sp)
{
	__u64 began = rare_work_begin(hook);
	__u32 end = thread->top;
	__u32 link = 0;

	while (has_frames(thread) && top_frame(hook, thread)->sp < sp)
		thread->top -= sizeof(struct frame);
	frame_add_unsure(hook, thread, top_frame(hook, thread) + 1);
	for (__u32 at = thread->top; at < end; at += sizeof(struct frame)) {
		struct frame *outer = private_at(hook, at);

		link = outer[1].sp == outer->sp ? link + 1 : 0;
		if (frame_take(outer + 1))
			frame_suspend(hook, thread, outer + 1, link);
	}
	rare_work_end(hook, thread, began);
}

/* The same cell of this thread. */
COLD __u32 own_cell(hook_t *hook, struct hook_thread *thread, __u32 func, __u16 kind, __u32 at)
{
	const struct hook_cell *cell = shared_at(hook, at);

	if (!at)
		return 0;
	if (kind == CELL_WHOLE)
		return whole_cell(hook, thread, func);
	return keyed_add(hook, thread, func, kind, cell->key, cell->is_other);
}

/* False if the thread has no cell for it. */
COLD bool frame_migrate(hook_t *hook, struct hook_thread *thread, struct frame *frame)
{
	__u32 flags = hook->settings.flags;

	frame->marks |= FRAME_MIGRATED;
	frame->cell = own_cell(hook, thread, frame->func, CELL_WHOLE, frame->cell);
	if (flags & HOOK_BY_ARG)
		frame->arg_cell = own_cell(hook, thread, frame->func, CELL_ARG, frame->arg_cell);
	if (flags & HOOK_BY_CALLER)
		frame->caller_cell =
			own_cell(hook, thread, frame->func, CELL_CALLER, frame->caller_cell);
	if (flags & HOOK_TREE)
		frame->node = own_cell(hook, thread, frame->func, CELL_NODE, frame->node);
	return frame->cell;
}

COLD bool frame_resume(hook_t *hook, struct hook_thread *thread, const struct saved *saved,
		       __u32 link)
{
	struct state *state = state_of(hook);
	__u64 sp = site_sp(saved);

	for (__u32 slot = set_of(sp); slot < set_of(sp) + SET_WAYS; slot++) {
		const struct frame *kept = &state->suspended[slot];
		struct frame *frame;
		bool is_own;

		if (state->suspended_sps[slot] != sp || kept->link != link ||
		    kept->caller != site_caller(saved))
			continue;
		frame = next_frame(hook, thread);
		if (!frame || !slot_take(state, slot, sp))
			return false;
		copy_words(frame, kept, sizeof(*frame));
		is_own = &state->threads[kept->thread] == thread;
		slot_give(state, slot, 0);
		if (!is_own && !frame_migrate(hook, thread, frame))
			return false;
		thread->top += sizeof(*frame);
		return true;
	}
	return false;
}

/* The other thread goes on meanwhile, and may use a frame anew once it has taken it itself. */
COLD void frames_take_from(hook_t *hook, struct hook_thread *thread,
			   const struct hook_thread *other, const struct saved *saved)
{
	const struct frame *bottom = private_at(hook, other->bottom);
	struct frame *top = top_frame(hook, other);
	struct frame *open = top;
	__u64 sp = site_sp(saved);

	while (open > bottom && open->sp <= sp)
		open--;
	while (open++ < top && frame_is_open_at(open, sp) && open->caller == site_caller(saved)) {
		struct frame *frame = next_frame(hook, thread);

		if (!frame)
			return;
		copy_words(frame, open, sizeof(*frame));
		if (!frame_take(open) || open->sp != sp || !frame_migrate(hook, thread, frame))
			return;
		thread->top += sizeof(*frame);
	}
}

COLD void frames_take_from_others(hook_t *hook, struct hook_thread *thread,
				  const struct saved *saved)
{
	__u64 began = rare_work_begin(hook);
	const struct hook_thread *other;

	for (__u32 at = state_of(hook)->last_thread; at && thread->misses; at = other->previous) {
		other = private_at(hook, at);
		if (other != thread && other->cells)
			frames_take_from(hook, thread, other, saved);
		if (top_frame(hook, thread)->sp == site_sp(saved))
			thread->misses = 0;
	}
	rare_work_end(hook, thread, began);
}

/* Whether a call has this stack pointer. It is then the innermost. */
static __attribute__((noinline)) bool frames_find(hook_t *hook, struct hook_thread *thread,
						  const struct saved *saved)
{
	__u64 sp = site_sp(saved);

	if (top_frame(hook, thread)->sp < sp)
		frames_suspend_below(hook, thread, sp);
	while (top_frame(hook, thread)->sp == sp && top_frame(hook, thread)->marks & FRAME_TAKEN)
		thread->top -= sizeof(struct frame);
	if (top_frame(hook, thread)->sp != sp && state_of(hook)->has_suspended) {
		for (__u32 link = 0; frame_resume(hook, thread, saved, link);)
			link++;
	}
	if (top_frame(hook, thread)->sp != sp &&
	    (++thread->misses < MAX_MISSES || !(thread->misses & (thread->misses - 1))))
		frames_take_from_others(hook, thread, saved);
	return top_frame(hook, thread)->sp == sp;
}

/*
 * At an entry, for open calls that are not above it. One with the same stack pointer has jumped
 * here if it has the same return address and all our exits among its own. Otherwise it was left
 * without returning. Returns false if this is no new call, but a branch back.
 */
static __attribute__((noinline)) bool frames_settle(hook_t *hook, struct hook_thread *thread,
						    __u64 sp, __u64 caller, __u32 func)
{
	const struct hook_func *funcs = shared_of(hook)->funcs;
	struct frame *frame;
	__u32 kept;

	if (top_frame(hook, thread)->sp < sp)
		frames_suspend_below(hook, thread, sp);
	frame = top_frame(hook, thread);
	if (frame_is_open_at(frame, sp) && frame->marks & FRAME_LOOPS && frame->func == func &&
	    frame->caller == caller) {
		frame->marks &= ~FRAME_LOOPS;
		return false;
	}
	kept = thread->top;
	for (__u32 at = kept; at > thread->bottom && frame->sp == sp;
	     at -= sizeof(*frame), frame--) {
		if (frame->caller != caller || frame->func == func || frame->marks & FRAME_TAKEN ||
		    funcs[func].reach & ~funcs[frame->func].reach)
			kept = at - sizeof(*frame);
	}
	if (thread->top == kept)
		return true;
	for (; thread->top > kept; thread->top -= sizeof(*frame)) {
		if (!(top_frame(hook, thread)->marks & FRAME_TAKEN))
			frame_abandon(hook, top_frame(hook, thread)->func);
	}
	frame_add_unsure(hook, thread, top_frame(hook, thread) + 1);
	return true;
}
