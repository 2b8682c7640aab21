// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/map_state.h"

#include <errno.h>
#include <stdint.h>
#include <sys/param.h>

/* The kernel copies an array entry by entry, and a larger one takes longer than most loads. */
#define MAX_ARRAY_ENTRIES (1U << 20)
/* Reading more entries than these for each pass would empty the caches that the pass needs. */
#define MAX_REREAD_ENTRIES 65536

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

static int read_entries(const struct bench_map *map, struct map_entries *entries)
{
	if (map_type_is_array(map->info.type) && map->info.max_entries > MAX_ARRAY_ENTRIES)
		return -EOPNOTSUPP;
	return map_entries_read(map->fd, &map->info, UINT32_MAX, entries);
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

	if (read_entries(map, &now) || !map_entries_have_same_keys(&now, &map->saved))
		return MAPS_KEYS_CHANGED;
	return memcmp(now.values, map->saved.values, now.count * now.value_size) != 0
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

int maps_copy_changed(const struct bench_maps *from, const struct bench_maps *to)
{
	int err = from->list.count == to->list.count ? 0 : -EINVAL;

	for (size_t i = 0; !err && i < from->list.count; i++) {
		AUTO(map_entries_clear) struct map_entries now = {};

		if (from->list.items[i].is_saved)
			err = read_entries(&from->list.items[i], &now)
				      ?: map_entries_write(to->list.items[i].fd, &now,
							   &(__u32){ 0 });
	}
	return err;
}

static int find_changes(struct bench_map *map)
{
	AUTO(map_entries_clear) struct map_entries now = {};
	AUTO(map_entries_clear) struct map_entries deleted = map->to_delete;
	AUTO(map_entries_clear) struct map_entries updated = map->to_update;
	int err = read_entries(map, &now);

	map_entries_subtract(&now, &map->saved, &map->to_delete, &map->to_update);
	map->changes_alike = map->saved.count > MAX_REREAD_ENTRIES &&
			     map_entries_have_same_keys(&deleted, &map->to_delete) &&
			     map_entries_have_same_keys(&updated, &map->to_update);
	return err;
}

static int restore_map(struct bench_map *map)
{
	int err = map->changes_alike ? 0 : find_changes(map);

	if (!err && !map_type_is_array(map->info.type))
		err = map_entries_delete(map->fd, &map->to_delete);
	return err ?: map_entries_write(map->fd, &map->to_update, &(__u32){ 0 });
}

int maps_restore(struct bench_maps *maps)
{
	vec_for(map, &maps->list) {
		int err = map->is_saved ? restore_map(map) : 0;

		if (!maps->compared && !map->to_delete.count && !map->to_update.count)
			map->is_saved = false;
		if (err)
			return log_err(
				err,
				"cannot put the map %s back as 'setup' left it: %s; 'warm' measures without that",
				map->name, strerror(-err));
	}
	maps->compared = true;
	return 0;
}
