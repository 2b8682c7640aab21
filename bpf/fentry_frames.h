/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Pairs each exit with its own entry. Both get the same context address, which no other open run
 * has. Runs nest, sleep and overlap out of order, and the kernel skips a probe that interrupts
 * itself, so either half may be missing.
 */
#pragma once

#include "fentry_maps.h"

#define NO_FRAME FENTRY_FRAMES

/* The trip through memory makes the verifier forget the slot, or it checks the rest once for each.
 */
static __always_inline __u64 forget(__u64 slot, volatile __u64 *scratch)
{
	*scratch = slot;
	return *scratch & (FENTRY_FRAMES - 1);
}

static __always_inline struct fentry_frame *frame_at(settings_t set, struct fentry_state *state,
						     __u64 slot)
{
	return (void *)(state->frames + slot * SETTING(frame_size));
}

static __always_inline void frame_drop(settings_t set, struct fentry_state *state, __u64 *key,
				       enum loss loss)
{
	struct fentry_nest *nest;

	*key = 0;
	state->lost[loss]++;
	nest = SETTING(nested) ? element(&nests, bpf_get_smp_processor_id()) : NULL;
	if (nest && nest->depth)
		nest->depth--;
}

/*
 * Drops the frames that a new run shows to be stale. Once exits are known to go missing, that may
 * be any of them, and a later run that lacks its entry would pair with it.
 */
static __always_inline void frames_sweep(settings_t set, struct fentry_state *state, __u64 key)
{
	__u64 open = 0;

#pragma unroll
	for (int slot = 0; slot < FENTRY_FRAMES; slot++) {
		if (state->keys[slot] == key)
			state->exits_missed = 1;
		if (state->keys[slot] && state->exits_missed)
			frame_drop(set, state, &state->keys[slot], LOSS_NO_EXIT);
		open |= slot ? state->keys[slot] : 0;
	}
	state->spilled = open != 0;
	state->overlaps += (open | state->keys[0]) != 0;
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
		frame_drop(set, state, &state->keys[slot], LOSS_TABLE_FULL);
	}
	slot = forget(slot, &state->scratch[0]);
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
	slot = forget(slot, &state->scratch[1]);
	*held += slot;
	return frame_at(set, state, slot);
}
