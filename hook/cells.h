/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread's tallies, in the shared memory. No other thread writes them, so there are no locks. */
#pragma once

#include "threads.h"

/* For one thread and function. Past this, a key has to win a vote. */
#define OPEN_KEYS 4096
#define FIRST_KEYED_SLOTS 256

ALWAYS_INLINE struct hook_shared *shared_of(hook_t *hook)
{
	return (struct hook_shared *)hook->process.shared;
}

ALWAYS_INLINE void *shared_at(hook_t *hook, __u32 offset)
{
	return (void *)(hook->process.shared + offset);
}

ALWAYS_INLINE void shared_add(__u64 *counter)
{
	__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

ALWAYS_INLINE struct chunk_owner *owner_at(hook_t *hook, __u32 chunk)
{
	return (struct chunk_owner *)shared_at(hook, hook->settings.owners_at) + chunk;
}

COLD bool chunk_take(hook_t *hook, struct hook_thread *thread)
{
	struct state *state = state_of(hook);
	__u32 *next = &shared_of(hook)->next_chunk;
	struct chunk_owner *owner;
	__u32 chunk;

	do {
		if (*next >= hook->settings.chunk_count)
			return false;
		chunk = __atomic_fetch_add(next, 1, __ATOMIC_RELAXED);
		if (chunk >= hook->settings.chunk_count)
			return false;
		owner = owner_at(hook, chunk);
	} while (!__sync_bool_compare_and_swap(&owner->state, CHUNK_FREE, CHUNK_TAKEN));
	owner->pid = state->identity.pid;
	owner->own_pid = state->identity.own_pid;
	owner->tids[1] = current_tid(hook);
	owner->tids[0] = state->first_tid = state->first_tid ?: owner->tids[1];
	for (size_t i = 0; i < sizeof(owner->comm); i++)
		owner->comm[i] = state->identity.comm[i];
	__atomic_store_n(&owner->state, CHUNK_OWNED, __ATOMIC_RELEASE);
	thread->chunk = chunk;
	thread->next_cell = hook->settings.chunks_at + chunk * CHUNK_BYTES;
	thread->last_block = thread->next_cell + CHUNK_BYTES;
	return true;
}

ALWAYS_INLINE bool has_room(hook_t *hook, struct hook_thread *thread, __u32 size)
{
	return thread->last_block >= thread->next_cell + size || chunk_take(hook, thread);
}

COLD __u32 cell_new(hook_t *hook, struct hook_thread *thread, __u32 func, __u16 kind, __s64 key,
		    bool is_other)
{
	__u64 began = rare_work_begin(hook);
	__u32 size = hook->settings.cell_size;
	struct hook_cell *cell;
	__u32 at;

	if (!has_room(hook, thread, size))
		return 0;
	at = thread->next_cell;
	thread->next_cell = at + size;
	cell = shared_at(hook, at);
	cell->func = func;
	cell->kind = kind;
	cell->key = key;
	cell->is_other = is_other;
	if (size > SHORT_CELL_BYTES) {
		cell->min_ns = ~0ULL;
		cell->first_tick = began;
	}
	__atomic_store_n(&owner_at(hook, (at - hook->settings.chunks_at) / CHUNK_BYTES)->cells,
			 at % CHUNK_BYTES / size + 1, __ATOMIC_RELEASE);
	rare_work_end(hook, thread, began);
	return at;
}

/* The cell for all of a thread's calls of the function, or 0. */
ALWAYS_INLINE __u32 whole_cell(hook_t *hook, struct hook_thread *thread, __u32 func)
{
	__u32 *known = (__u32 *)private_at(hook, thread->cells) + func;

	if (unlikely(!*known))
		*known = cell_new(hook, thread, func, CELL_WHOLE, 0, false);
	return *known;
}

ALWAYS_INLINE __u64 key_hash(__u32 func, __u16 kind, __s64 key)
{
	__u64 hash =
		((__u64)key + ((__u64)func << 40) + ((__u64)kind << 37)) * 0x9e3779b97f4a7c15ULL;

	return hash ^ hash >> 32;
}

/* The table is at most half full. */
ALWAYS_INLINE __u32 *keyed_slot(hook_t *hook, const struct hook_thread *thread, __u32 func,
				__u16 kind, __s64 key, bool is_other)
{
	__u32 *table = private_at(hook, thread->keyed);
	__u32 mask = thread->keyed_slots - 1;

	for (__u32 i = key_hash(func, kind, key);; i++) {
		const struct hook_cell *cell = shared_at(hook, table[i & mask]);

		if (!table[i & mask] || (cell->key == key && cell->func == func &&
					 cell->kind == kind && cell->is_other == is_other))
			return &table[i & mask];
	}
}

COLD bool keyed_grow(hook_t *hook, struct hook_thread *thread)
{
	__u64 began = rare_work_begin(hook);
	const __u32 *old = private_at(hook, thread->keyed);
	__u32 old_slots = thread->keyed_slots;
	__u32 slots = old_slots ? 4 * old_slots : FIRST_KEYED_SLOTS;
	__u32 table = private_alloc(hook, (__u64)slots * sizeof(__u32));

	if (!table)
		return false;
	thread->keyed = table;
	barrier();
	thread->keyed_slots = slots;
	for (__u32 i = 0; i < old_slots; i++) {
		const struct hook_cell *cell = shared_at(hook, old[i]);

		if (old[i])
			*keyed_slot(hook, thread, cell->func, cell->kind, cell->key,
				    cell->is_other) = old[i];
	}
	rare_work_end(hook, thread, began);
	return true;
}

COLD __u32 keyed_add(hook_t *hook, struct hook_thread *thread, __u32 func, __u16 kind, __s64 key,
		     bool is_other)
{
	__u32 *slot;

	if (2 * thread->keyed_count >= thread->keyed_slots && !keyed_grow(hook, thread))
		return 0;
	slot = keyed_slot(hook, thread, func, kind, key, is_other);
	if (!*slot) {
		thread->keyed_count++;
		*slot = cell_new(hook, thread, func, kind, key, is_other);
	}
	return *slot;
}

/* Countless keys would use up the memory, so half of it is kept for whole functions. */
static __attribute__((noinline)) __u32 keyed_admit(hook_t *hook, struct hook_thread *thread,
						   __u32 func, __u16 kind, __s64 key)
{
	bool is_scarce = shared_of(hook)->next_chunk > hook->settings.chunk_count / 2;
	__u32 at = whole_cell(hook, thread, func);
	struct hook_cell *whole = shared_at(hook, at);
	__u64 hash = key_hash(func, kind, key);

	if (!at || kind == CELL_NODE)
		return !at || is_scarce ? 0 : keyed_add(hook, thread, func, kind, key, false);
	if (whole->keys < OPEN_KEYS && !is_scarce)
		whole->keys++;
	else if (key_wins(&state_of(hook)->votes[hash % VOTES], hash, whole->winners))
		whole->winners++;
	else
		return keyed_add(hook, thread, func, kind, 0, true);
	return keyed_add(hook, thread, func, kind, key, false);
}

/* The cell for those with that key, or the one for other keys, or 0. */
ALWAYS_INLINE __u32 keyed_cell(hook_t *hook, struct hook_thread *thread, __u32 func, __u16 kind,
			       __s64 key)
{
	__u32 at = thread->keyed_slots ? *keyed_slot(hook, thread, func, kind, key, false) : 0;

	return likely(at) ? at : keyed_admit(hook, thread, func, kind, key);
}

COLD __u32 block_new(hook_t *hook, struct hook_thread *thread)
{
	__u64 began = rare_work_begin(hook);

	if (!has_room(hook, thread, BLOCK_BYTES))
		return 0;
	thread->last_block -= BLOCK_BYTES;
	*(volatile __u64 *)shared_at(hook, thread->last_block) = 0;
	rare_work_end(hook, thread, began);
	return thread->last_block;
}

struct outcome {
	__u64 raw;
	__s64 net;
	__s64 callees;
	__u64 ns;
	__u32 weight;
};

ALWAYS_INLINE void cell_add_sums(struct hook_cell *cell, const struct outcome *outcome)
{
	cell->raw += outcome->raw * outcome->weight;
	cell->net += outcome->net * outcome->weight;
	cell->callees += outcome->callees * outcome->weight;
	cell->count += outcome->weight;
	if (unlikely(outcome->weight > 1))
		cell->extrapolated += outcome->weight - 1;
}

/* False if there is no room for its bucket. */
ALWAYS_INLINE bool cell_add(hook_t *hook, struct hook_thread *thread, __u32 at,
			    const struct outcome *outcome)
{
	struct hook_cell *cell = shared_at(hook, at);
	__u32 bucket = hist_bucket(outcome->ns);
	__u32 block = cell->blocks[bucket / HIST_STEPS];

	if (unlikely(!block))
		block = cell->blocks[bucket / HIST_STEPS] = block_new(hook, thread);
	if (unlikely(!block))
		return false;
	block &= hook->settings.shared_size - BLOCK_BYTES;
	if (unlikely(outcome->ns < cell->min_ns))
		cell->min_ns = outcome->ns;
	if (unlikely(outcome->ns > cell->max_ns))
		cell->max_ns = outcome->ns;
	((__u64 *)shared_at(hook, block))[bucket % HIST_STEPS] += outcome->weight;
	cell_add_sums(cell, outcome);
	return true;
}
