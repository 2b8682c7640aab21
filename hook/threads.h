/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The private memory of a process, and each thread's part of it. It holds offsets and no pointers,
 * so that a signal handler's fork(), which wipes it under the interrupted hook, does no harm.
 */
#pragma once

#include "key_votes.h"
#include "machine.h"

#define THREADS_AT 4096
#define THREAD_BITS 15
#define THREAD_SIZE_BITS 7
#define HASH_FACTOR 0x61c88647
#define THREAD_SLOTS (1U << THREAD_BITS)
#define THREAD_PROBES 64
/* A signal handler that interrupts the hook takes another slot, and so on to this depth. */
#define THREAD_LEVELS 8
/* A signal's frame is larger than the first, and an alternate stack has more room than the second.
 */
#define HANDLER_BELOW_BYTES 1024
#define HANDLER_ABOVE_BYTES 4096

#define SUSPENDED_SLOTS (1U << 16)
#define VOTES 1024

enum frame_mark {
	FRAME_LOOPS = 1, /* the next hit of its entry is a branch back */
	FRAME_MIGRATED = 2, /* it began on another thread */
	FRAME_TAKEN = 4, /* it has moved, and only keeps its place. Any thread may set this. */
	FRAME_ENDED = 0x80, /* a stub has read the clock, and left the tick in `gap` */
};

/* An open call. */
struct frame {
	__u64 sp;
	__u64 caller;
	__u64 start;
	__u64 probes; /* this and the next two are the thread's, at the start */
	__s64 done;
	__u32 untimed;
	__u32 func;
	__u32 cell;
	__u32 weight; /* 0 if it is not timed */
	__u32 node;
	__u8 marks;
	__u8 link; /* while it is suspended: its place in a chain of tail calls, */
	__u16 thread; /* and the slot of the thread that it was on */

	__u32 arg_cell __attribute__((aligned(64)));
	__u32 caller_cell;
	__u64 gap;
	__u64 args[ARG_SLOTS];
};

struct hook_thread {
	__u64 key; /* its pointer, plus 1 and its level; 0 in a free slot */
	__u32 cells; /* a table of each function's cell, or 0 until that could be made */
	__u32 top; /* the innermost frame */
	__u64 busy_sp; /* while the hook runs */
	__u64 probes; /* what its hits have cost */
	__s64 done; /* the corrected cost of its calls, each without its callees */
	__u32 untimed; /* how many of its calls were not timed */
	__u32 bottom; /* a frame that is none, above every stack */
	__u32 last; /* the last frame that there is room for */

	__u32 keyed; /* a hash table of the cells that have keys */
	__u32 keyed_slots;
	__u32 keyed_count;
	__u32 chunk;
	__u32 next_cell;
	__u32 last_block;
	__u32 random;
	__u32 previous; /* in the list of the slots that are in use */
	__u32 misses; /* exits in a row whose calls were not found on other threads */
} __attribute__((aligned(1 << THREAD_SIZE_BITS)));

struct state {
	struct hook_identity identity;
	__u32 first_tid;
	__u32 has_suspended;
	__u32 last_thread;
	__u64 allocated;
	struct hook_thread threads[THREAD_SLOTS] __attribute__((aligned(THREADS_AT)));
	struct key_vote votes[VOTES];
	__u64 suspended_sps[SUSPENDED_SLOTS];
	struct frame suspended[SUSPENDED_SLOTS];
};

typedef const struct hook_header hook_t;

ALWAYS_INLINE struct state *state_of(hook_t *hook)
{
	return (struct state *)hook->process.state;
}

ALWAYS_INLINE void *private_at(hook_t *hook, __u32 offset)
{
	return (void *)(hook->process.state + offset);
}

ALWAYS_INLINE __u32 hash_of(__u64 key, unsigned int bits)
{
	return (__u32)key * HASH_FACTOR >> (32 - bits);
}

ALWAYS_INLINE __u32 current_tid(hook_t *hook)
{
	__u64 pointer = thread_pointer();

	if (!pointer || !hook->process.tid_offset)
		return 0;
	return *(const __u32 *)(pointer + hook->process.tid_offset);
}

/* Zeroes that are never freed, or 0. */
COLD __u32 private_alloc(hook_t *hook, __u64 size)
{
	__u64 at;

	size = (size + sizeof(struct frame) - 1) & ~(sizeof(struct frame) - 1);
	at = sizeof(struct state) +
	     __atomic_fetch_add(&state_of(hook)->allocated, size, __ATOMIC_RELAXED);
	return at + size <= hook->settings.state_size ? at : 0;
}

ALWAYS_INLINE void copy_words(void *to, const void *from, __u64 bytes)
{
	typedef __u64 __attribute__((may_alias)) word;

	for (__u64 i = 0; i < bytes / sizeof(word); i++)
		((word *)to)[i] = ((const word *)from)[i];
}

COLD bool frames_grow(hook_t *hook, struct hook_thread *thread)
{
	__u32 used = thread->top - thread->bottom;
	__u64 size = 2 * (__u64)used + 32 * sizeof(struct frame);
	__u32 bottom = private_alloc(hook, size);

	if (!bottom)
		return false;
	copy_words(private_at(hook, bottom), private_at(hook, thread->bottom),
		   used + sizeof(struct frame));
	((struct frame *)private_at(hook, bottom))->sp = ~0ULL;
	thread->bottom = bottom;
	thread->top = bottom + used;
	thread->last = bottom + size - sizeof(struct frame);
	return true;
}

COLD struct hook_thread *thread_with_key(hook_t *hook, __u64 key)
{
	for (__u32 i = 0; i < THREAD_PROBES; i++) {
		struct hook_thread *thread =
			&state_of(hook)->threads[(hash_of(key, THREAD_BITS) + i) % THREAD_SLOTS];

		if (!thread->key && __sync_bool_compare_and_swap(&thread->key, 0, key))
			thread->previous = __atomic_exchange_n(&state_of(hook)->last_thread,
							       (__u64)thread - hook->process.state,
							       __ATOMIC_RELAXED);
		if (thread->key == key)
			return thread;
	}
	return NULL;
}

/* A slot stays busy if a handler has left by longjmp(), until the thread is back at that depth. */
COLD struct hook_thread *thread_search(hook_t *hook, __u64 key, __u64 sp)
{
	for (__u32 level = 0; level < THREAD_LEVELS; level++) {
		struct hook_thread *thread = thread_with_key(hook, key + level);

		if (!thread)
			return NULL;
		if (thread->busy_sp && sp + HANDLER_BELOW_BYTES - thread->busy_sp >=
					       HANDLER_BELOW_BYTES + HANDLER_ABOVE_BYTES)
			continue;
		thread->busy_sp = sp;
		barrier();
		if (!thread->cells && (thread->bottom || frames_grow(hook, thread)))
			thread->cells =
				private_alloc(hook, hook->settings.func_count * sizeof(__u32));
		if (thread->cells)
			return thread;
		thread->busy_sp = 0;
		return NULL;
	}
	return NULL;
}

/* The calling thread's slot, until thread_leave(); or NULL. */
ALWAYS_INLINE struct hook_thread *thread_enter(hook_t *hook, __u64 sp)
{
	__u64 key = thread_pointer() + 1;
	struct hook_thread *thread = &state_of(hook)->threads[hash_of(key, THREAD_BITS)];

	if (unlikely(thread->key != key || thread->busy_sp || !thread->cells))
		return thread_search(hook, key, sp);
	thread->busy_sp = sp;
	barrier();
	return thread;
}

ALWAYS_INLINE void thread_leave(struct hook_thread *thread)
{
	barrier();
	thread->busy_sp = 0;
}

ALWAYS_INLINE bool has_clock(hook_t *hook)
{
	return hook->settings.flags & HOOK_TIMES && !hook->process.no_clock;
}

/* Calibration does not see rare work, such as a page fault, so that is timed as it happens. */
ALWAYS_INLINE __u64 rare_work_begin(hook_t *hook)
{
	return hook->settings.flags & HOOK_READS_CLOCK && !hook->process.no_clock ? ticks_after()
										  : 0;
}

ALWAYS_INLINE void rare_work_end(hook_t *hook, struct hook_thread *thread, __u64 began)
{
	if (has_clock(hook))
		thread->probes += (ticks_after() - began) << TICK_FRACTION_BITS;
}
