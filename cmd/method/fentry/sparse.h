/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hash map of sparse states (bpf/fentry/states.h), which all groups share, and a copy of it. */
#pragma once

#include "base/vec.h"
#include "fentry_abi.h"

struct fetched_state {
	__u32 key;
	struct fentry_state *state;
};

/* All zeroes is one that has no map yet. */
struct sparse_states {
	int fd;
	size_t state_size; /* 0 without a map */
	__u32 next_key; /* where the keys of the next group begin */
	VEC(struct fetched_state) fetched; /* by key */
	__u64 fetched_ns;
};

/* Makes the map, for as many states as fit in `bytes`, unless it is there. Nothing is logged. */
int sparse_states_open(struct sparse_states *states, size_t state_size, size_t bytes,
		       bool may_grow);
/* Brings the copy up to date. */
void sparse_states_fetch(struct sparse_states *states);
/* From the copy; NULL if no run has made it. */
const struct fentry_state *sparse_states_find(const struct sparse_states *states, __u32 key);
/* Makes room again, once the probes that use these keys are off. */
void sparse_states_delete(const struct sparse_states *states, __u32 first_key, __u32 count);
void sparse_states_clear(struct sparse_states *states);
