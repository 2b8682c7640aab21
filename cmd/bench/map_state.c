// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/map_state.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#define FIRST_BATCH 256
/* The kernel copies an array entry by entry, and a larger one takes longer than most loads. */
#define MAX_ARRAY_ENTRIES (1U << 20)

static size_t value_bytes(const struct bench_map *map)
{
	switch (map->info.type) {
	case BPF_MAP_TYPE_PERCPU_ARRAY:
	case BPF_MAP_TYPE_PERCPU_HASH:
	case BPF_MAP_TYPE_LRU_PERCPU_HASH:
		return roundup((size_t)map->info.value_size, 8) * libbpf_num_possible_cpus();
	default:
		return map->info.value_size;
	}
}

static bool holds_state(const struct bench_map *map)
{
	switch (map->info.type) {
	case BPF_MAP_TYPE_PROG_ARRAY:
	case BPF_MAP_TYPE_ARRAY_OF_MAPS:
	case BPF_MAP_TYPE_HASH_OF_MAPS:
	case BPF_MAP_TYPE_PERF_EVENT_ARRAY:
	case BPF_MAP_TYPE_RINGBUF:
		return false;
	default:
		return map->is_used && !(map->info.map_flags & BPF_F_RDONLY_PROG);
	}
}

bool maps_hold_state(const struct bench_maps *maps)
{
	vec_for(map, &maps->list) {
		if (holds_state(map))
			return true;
	}
	return false;
}

/* Fails for the types that have no batch operations, such as queues. Nothing is logged. */
static int read_entries(const struct bench_map *map, struct map_entries *entries)
{
	size_t key_size = map->info.key_size;
	size_t value_size = value_bytes(map);
	AUTO_FREE void *cursor = xcalloc(1, MAX(key_size, sizeof(__u32)));
	int err = 0;

	if (!key_size || (map_is_array(map) && map->info.max_entries > MAX_ARRAY_ENTRIES))
		return -EOPNOTSUPP;
	for (void *from = NULL; !err; from = cursor) {
		__u32 count = MIN(MAX(entries->count, FIRST_BATCH), map->info.max_entries);

		entries->keys = xrealloc(entries->keys, (size_t)entries->count + count, key_size);
		entries->values =
			xrealloc(entries->values, (size_t)entries->count + count, value_size);
		err = bpf_map_lookup_batch(
			map->fd, from, cursor, entries->keys + entries->count * key_size,
			entries->values + entries->count * value_size, &count, NULL);
		if (err && err != -ENOENT)
			return err;
		entries->count += count;
	}
	return 0;
}

void maps_save(struct bench_maps *maps)
{
	vec_for(map, &maps->list) {
		if (!holds_state(map))
			continue;
		map->is_saved = !read_entries(map, &map->saved);
		maps->has_unsaved |= !map->is_saved;
	}
}

static enum maps_change compare_map(const struct bench_map *map)
{
	AUTO(map_entries_clear) struct map_entries now = {};

	if (read_entries(map, &now) || now.count != map->saved.count ||
	    memcmp(now.keys, map->saved.keys, (size_t)now.count * map->info.key_size) != 0)
		return MAPS_KEYS_CHANGED;
	return memcmp(now.values, map->saved.values, now.count * value_bytes(map)) != 0
		       ? MAPS_VALUES_CHANGED
		       : MAPS_UNCHANGED;
}

enum maps_change maps_compare(struct bench_maps *maps)
{
	enum maps_change all = MAPS_UNCHANGED;

	vec_for(map, &maps->list) {
		enum maps_change change = map->is_saved ? compare_map(map) : MAPS_UNCHANGED;

		all = MAX(all, change);
		map->is_saved = change != MAPS_UNCHANGED;
		if (!map->is_saved)
			map_entries_clear(&map->saved);
	}
	maps->compared = true;
	return all;
}

/* A timer's callback may delete an entry meanwhile, at which the kernel ends the batch. */
static int delete_entries(const struct bench_map *map)
{
	int err;

	do {
		AUTO(map_entries_clear) struct map_entries now = {};

		err = read_entries(map, &now);
		if (!err && now.count)
			err = bpf_map_delete_batch(map->fd, now.keys, &now.count, NULL);
	} while (err == -ENOENT);
	return err;
}

int maps_restore(struct bench_maps *maps)
{
	if (!maps->compared)
		maps_compare(maps);
	vec_for(map, &maps->list) {
		__u32 count = map->saved.count;
		int err = map->is_saved && !map_is_array(map) ? delete_entries(map) : 0;

		if (!err && map->is_saved && count)
			err = bpf_map_update_batch(map->fd, map->saved.keys, map->saved.values,
						   &count, NULL);
		if (err)
			return log_err(
				err,
				"cannot put the map %s back as 'setup' left it: %s; 'warm' measures without that",
				map->name, strerror(-err));
	}
	return 0;
}
