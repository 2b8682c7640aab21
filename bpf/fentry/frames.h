/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Pairs each exit with its own entry. Both get the same context address, which no other open run
 * has. Runs nest, sleep and overlap out of order, and the kernel skips a probe that interrupts
 * itself, so either half may be missing.
 */
#pragma once

#include "fentry/maps.h"

#define NO_FRAME FENTRY_FRAMES

static __always_inline struct fentry_frame *frame_at(settings_t set, struct fentry_state *state,
						     __u64 slot)
{
	return (void *)(state->frames + slot * SETTING(frame_size));
}

/* Without a branch, each of which would multiply the verifier's work. */
static __always_inline __u64 is_set(__u64 value)
{
	__u64 negated = -value;

	core_opaque(negated);
	value = (value | negated) >> 63;
	core_opaque(value);
	return value;
}

static __always_inline void frames_lost(settings_t set, struct fentry_state *state, __u64 count,
					enum loss loss)
{
	struct fentry_nest *nest =
		SETTING(nested) ? element(&nests, bpf_get_smp_processor_id()) : NULL;

	state->lost[loss] += count;
	if (nest)
		nest->depth = core_clamp((__s64)(nest->depth - count));
}

/*
 * A frame with a new run's own key shows that an exit went missing. From then on any open frame may
 * be a stale one, with which a later run that lacks its entry would pair, so a new run drops them
 * all.
 */
static __always_inline void frames_sweep(settings_t set, struct fentry_state *state, __u64 key)
{
	__u64 spilled = 0;
	__u64 open = 0;

	key = forget(key, state->scratch);
#pragma unroll
	for (int slot = FENTRY_FRAMES - 1; slot >= 0; slot--) {
		state->exits_missed |= is_set(state->keys[slot] ^ key) ^ 1;
		spilled = open;
		open += is_set(state->keys[slot]);
	}
	if (state->exits_missed) {
		__builtin_memset(state->keys, 0, sizeof(state->keys));
		state->spilled = 0;
		frames_lost(set, state, open, LOSS_NO_EXIT);
	} else {
		state->spilled = spilled;
		state->overlaps += is_set(open);
	}
}

static __always_inline bool frames_in_use(const struct fentry_state *state)
{
	return state->keys[0] | state->spilled;
}

/* Call after frames_sweep(set, ) if any is in use. A full table gives up a frame in turn. */
static __always_inline struct fentry_frame *frame_open(settings_t set, struct fentry_state *state,
						       __u64 key)
{
	__u64 slot = NO_FRAME;

	if (likely(!state->keys[0])) {
		state->keys[0] = key;
		return (void *)state->frames;
	}
	state->spilled = 1;
#pragma unroll
	for (int other = FENTRY_FRAMES - 1; other; other--) {
		if (!state->keys[other])
			slot = other;
	}
	if (slot == NO_FRAME) {
		slot = state->overlaps & (FENTRY_FRAMES - 1);
		frames_lost(set, state, 1, LOSS_TABLE_FULL);
	}
	slot = forget(slot, &state->scratch[0]) & (FENTRY_FRAMES - 1);
	state->keys[slot] = key;
	return frame_at(set, state, slot);
}

/* The run's frame, or NULL. Clearing `*held` frees it, after which an interrupt may reuse it. */
static __always_inline struct fentry_frame *frame_find(settings_t set, struct fentry_state *state,
						       __u64 key, __u64 **held)
{
	__u64 slot = NO_FRAME;

	*held = state->keys;
	if (likely(state->keys[0] == key))
		return (void *)state->frames;
#pragma unroll
	for (int other = FENTRY_FRAMES - 1; other; other--) {
		if (state->keys[other] == key)
			slot = other;
	}
	if (slot == NO_FRAME)
		return NULL;
	slot = forget(slot, &state->scratch[1]) & (FENTRY_FRAMES - 1);
	*held += slot;
	return frame_at(set, state, slot);
}
