// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/sparse.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "method/store.h"

/* The kernel's own part of an element, which it rounds up to a power of two with the rest. */
#define ELEMENT_HEAD_BYTES 64
#define BUCKET_BYTES 32

int sparse_states_open(struct sparse_states *states, size_t state_size, size_t bytes, bool may_grow)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = may_grow ? BPF_F_NO_PREALLOC : 0);
	size_t element = 1;

	if (states->state_size)
		return 0;
	while (element < state_size + ELEMENT_HEAD_BYTES)
		element *= 2;
	states->fd = bpf_map_create(BPF_MAP_TYPE_HASH, "sparse_states", sizeof(__u32), state_size,
				    bytes / (element + BUCKET_BYTES), &options);
	if (states->fd < 0)
		return states->fd;
	states->state_size = state_size;
	return 0;
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct fetched_state *)a)->key,
		       ((const struct fetched_state *)b)->key);
}

static void keep_state(void *context, const void *key, const void *value)
{
	struct sparse_states *states = context;

	*vec_push(&states->fetched) =
		(struct fetched_state){ *(const __u32 *)key, xmemdup(value, states->state_size) };
}

static void forget_states(struct sparse_states *states)
{
	vec_for(fetched, &states->fetched)
		free(fetched->state);
	vec_free(&states->fetched);
}

/* After a failure, which is logged, the earlier copy stays, so that no count falls. */
void sparse_states_fetch(struct sparse_states *states)
{
	struct sparse_states fresh = { .state_size = states->state_size };

	if (!states->state_size)
		return;
	states->fetched_ns = clock_now_ns();
	if (store_visit_map(states->fd, sizeof(__u32), states->state_size, keep_state, &fresh)) {
		forget_states(&fresh);
		return;
	}
	forget_states(states);
	states->fetched = fresh.fetched;
	vec_sort(&states->fetched, compare_keys);
}

const struct fentry_state *sparse_states_find(const struct sparse_states *states, __u32 key)
{
	const struct fetched_state *found = NULL;

	if (states->fetched.count)
		found = bsearch(&(struct fetched_state){ .key = key }, states->fetched.items,
				states->fetched.count, sizeof(*found), compare_keys);
	return found ? found->state : NULL;
}

void sparse_states_delete(const struct sparse_states *states, __u32 first_key, __u32 count)
{
	for (__u32 key = first_key; key != first_key + count; key++) {
		if (sparse_states_find(states, key))
			bpf_map_delete_elem(states->fd, &key);
	}
}

void sparse_states_clear(struct sparse_states *states)
{
	forget_states(states);
	if (states->state_size)
		close(states->fd);
}
