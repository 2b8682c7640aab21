/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The entries of a map, as the batch operations take them. Nothing is logged. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

struct map_entries {
	char *keys;
	char *values;
	size_t key_size;
	size_t value_size; /* for all CPUs together */
	__u32 count;
	size_t room;
};

/* An empty list for a map of that type and those sizes. */
struct map_entries map_entries_for(__u32 type, __u32 key_size, __u32 value_size);
void map_entries_add(struct map_entries *entries, const void *key, const void *value);
/*
 * Reads until it has more than `limit`. It fails for the types that have no batch operations, such
 * as queues. Clear `entries` either way.
 */
int map_entries_read(int fd, const struct bpf_map_info *info, __u32 limit,
		     struct map_entries *entries);
/* It goes on past the entries that the kernel refuses, counts them, and returns the last error. */
int map_entries_write(int fd, const struct map_entries *entries, __u32 *refused);
/* A key that is absent is no error. */
int map_entries_delete(int fd, const struct map_entries *entries);
/* In the same order. */
bool map_entries_have_same_keys(const struct map_entries *a, const struct map_entries *b);
/*
 * For two readings of one map: makes lists of the entries that only one has, and perhaps of others
 * that have moved far. Deleting `only_a` and writing `only_b` turns the first into the second.
 */
void map_entries_subtract(const struct map_entries *a, const struct map_entries *b,
			  struct map_entries *only_a, struct map_entries *only_b);
void map_entries_clear(struct map_entries *entries);

static inline void *map_entry_key(const struct map_entries *entries, size_t index)
{
	return entries->keys + index * entries->key_size;
}

static inline void *map_entry_value(const struct map_entries *entries, size_t index)
{
	return entries->values + index * entries->value_size;
}
