// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "perf/counters.h"
#include "target/prog/scan.h"

/* A power of two that holds the largest perf record, of 64 KiB, several times. */
#define PERF_BUFFER_BYTES (256 << 10)

/* Takes `fd`. */
static int add_map(struct bench_maps *maps, struct bench_map map)
{
	__u32 size = sizeof(map.info);
	int err = map.fd < 0 ? -errno : bpf_obj_get_info_by_fd(map.fd, &map.info, &size);

	*vec_push(&maps->list) = map;
	if (err)
		return log_err(err, "cannot open the map %s: %s; check ulimit -n", map.name,
			       strerror(-err));
	return 0;
}

struct bench_map *maps_find_id(const struct bench_maps *maps, __u32 id)
{
	vec_for(map, &maps->list) {
		if (map->info.id == id)
			return map;
	}
	return NULL;
}

static void mark_used(struct bench_maps *maps, int prog_fd)
{
	AUTO(prog_ids_clear) struct prog_ids ids = {};

	prog_read_map_ids(prog_fd, &ids);
	vec_for(id, &ids) {
		struct bench_map *map = maps_find_id(maps, *id);
		__u32 callee;

		if (!map || map->is_used)
			continue;
		map->is_used = true;
		if (map->info.type != BPF_MAP_TYPE_PROG_ARRAY)
			continue;
		for (__u32 key = 0; key < map->info.max_entries; key++) {
			AUTO_CLOSE int fd = bpf_map_lookup_elem(map->fd, &key, &callee)
						    ? -1
						    : bpf_prog_get_fd_by_id(callee);

			mark_used(maps, fd);
		}
	}
}

/*
 * Ids ascend, so an inner map with a lower id than the object's first map was not made for this
 * load. It may be in use on the machine, and is neither drained nor restored.
 */
static int add_inner_maps(struct bench_maps *maps, struct bench_map outer)
{
	AUTO_FREE void *key = xcalloc(1, outer.info.key_size);
	int err = 0;
	__u32 id;

	for (void *from = NULL; !err && !bpf_map_get_next_key(outer.fd, from, key); from = key) {
		if (bpf_map_lookup_elem(outer.fd, key, &id) || id < maps->list.items->info.id)
			continue;
		if (maps_find_id(maps, id))
			maps_find_id(maps, id)->is_used = true;
		else
			err = add_map(maps, (struct bench_map){ .name = outer.name,
								.is_inner = true,
								.is_used = true,
								.fd = bpf_map_get_fd_by_id(id) });
	}
	return err;
}

static int map_ring(struct bench_map *map)
{
	size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);
	void *producer = mmap(NULL, page, PROT_READ, MAP_SHARED, map->fd, (off_t)page);

	map->consumer_pos = consumer == MAP_FAILED ? NULL : consumer;
	map->producer_pos = producer == MAP_FAILED ? NULL : producer;
	if (!map->consumer_pos || !map->producer_pos)
		return log_err(-errno, "cannot map the ring buffer %s: %m; check the free memory",
			       map->name);
	return 0;
}

static size_t perf_mapping_bytes(void)
{
	return getpagesize() + PERF_BUFFER_BYTES;
}

/*
 * The event follows this thread, so it serves for every index. The kernel overwrites a buffer that
 * is mapped read-only, which therefore needs no reader.
 */
static int open_perf_buffer(struct bench_maps *maps, int *fd)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_RAW };
	void *buffer;

	*fd = counter_open(&attr, 0, -1, -1);
	if (*fd < 0)
		return *fd;
	buffer = mmap(NULL, perf_mapping_bytes(), PROT_READ, MAP_SHARED, *fd, 0);
	if (buffer == MAP_FAILED)
		return -errno;
	maps->perf_buffer = buffer;
	return 0;
}

static int fill_perf_array(struct bench_maps *maps, const struct bench_map *map, int *event_fd)
{
	__u32 count = MIN(map->info.max_entries, (__u32)libbpf_num_possible_cpus());
	int err = maps->perf_buffer ? 0 : open_perf_buffer(maps, event_fd);

	for (__u32 key = 0; !err && key < count; key++)
		err = bpf_map_update_elem(map->fd, &key, event_fd, BPF_ANY);
	if (err)
		return log_err(
			err,
			"cannot give %s a perf buffer: %s; allow perf_event_open, and check ulimit -l",
			map->name, strerror(-err));
	return 0;
}

int maps_open(struct bench_maps *maps, const struct pins *pins, int prog_fd)
{
	AUTO_CLOSE int event_fd = -1;
	int err = 0;

	vec_for(pin, pins) {
		if (!err && !pin->is_prog)
			err = add_map(maps, (struct bench_map){
						    .name = pin->name,
						    .fd = fcntl(pin->fd, F_DUPFD_CLOEXEC, 0) });
	}
	mark_used(maps, prog_fd);
	for (size_t i = 0; !err && i < maps->list.count; i++) {
		struct bench_map map = maps->list.items[i];

		if (map.is_used && map_type_is_outer(map.info.type))
			err = add_inner_maps(maps, map);
	}
	vec_for(map, &maps->list) {
		if (!err && map->is_used && map->info.type == BPF_MAP_TYPE_RINGBUF)
			err = map_ring(map);
		if (!err && map->is_used && map->info.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY)
			err = fill_perf_array(maps, map, &event_fd);
	}
	return err;
}

/*
 * The kernel wakes the reader, by an interrupt, for a record that finds the buffer empty. That
 * would be once for each call, however many runs it has. So the reader stays a few bytes behind, as
 * a busy one does.
 */
bool maps_drain(const struct bench_maps *maps)
{
	bool over_half = false;

	vec_for(map, &maps->list) {
		unsigned long end = map->producer_pos
					    ? __atomic_load_n(map->producer_pos, __ATOMIC_ACQUIRE)
					    : 0;

		if (!end)
			continue;
		over_half |= end - *map->consumer_pos > map->info.max_entries / 2;
		__atomic_store_n(map->consumer_pos, end - BPF_RINGBUF_HDR_SZ, __ATOMIC_RELEASE);
	}
	return over_half;
}

static const struct bench_map *find_namesake(const struct bench_maps *maps,
					     const struct bench_map *like)
{
	vec_for(map, &maps->list) {
		if (map->is_used && map->is_inner == like->is_inner &&
		    !strcmp(map->name, like->name))
			return map;
	}
	return NULL;
}

/* A lookup in an array costs the same for any size of value. */
static bool work_alike(const struct bench_map *a, const struct bench_map *b)
{
	return a->info.type == b->info.type && a->info.map_flags == b->info.map_flags &&
	       a->info.key_size == b->info.key_size &&
	       (map_type_is_array(a->info.type) || a->info.value_size == b->info.value_size);
}

static bool was_renamed(const struct bench_maps *old, const struct bench_maps *new,
			const struct bench_map *map)
{
	vec_for(before, &old->list) {
		if (before->is_used && work_alike(before, map) && !find_namesake(new, before))
			return true;
	}
	return false;
}

const char *map_type_name(const struct bench_map *map)
{
	return libbpf_bpf_map_type_str(map->info.type) ?: "unknown";
}

void maps_note_changes(const struct bench_maps *old, const struct bench_maps *new,
		       struct notes *notes)
{
	vec_for(map, &new->list) {
		const struct bench_map *before = find_namesake(old, map);
		AUTO_FREE char *change = NULL;

		if (!map->is_used || find_namesake(new, map) != map)
			continue;
		if (before && before->info.type != map->info.type)
			change = xasprintf("went from %s to %s", map_type_name(before),
					   map_type_name(map));
		else if (before && !work_alike(before, map))
			change = xstrdup("has other flags, or another size of key or value");
		else if (!before && !map_type_is_array(map->info.type) &&
			 !was_renamed(old, new, map))
			change = xasprintf("is a new %s", map_type_name(map));
		if (change)
			notes_add(
				notes, NOTE_MAP_CHANGED,
				"the map %s%s %s; only time and hardware counters see the work inside its helpers",
				map->is_inner ? "in " : "", map->name, change);
	}
}

void maps_clear(struct bench_maps *maps)
{
	vec_for(map, &maps->list) {
		if (map->consumer_pos)
			munmap(map->consumer_pos, getpagesize());
		if (map->producer_pos)
			munmap(map->producer_pos, getpagesize());
		map_entries_clear(&map->saved);
		map_entries_clear(&map->to_delete);
		map_entries_clear(&map->to_update);
		fd_close(&map->fd);
	}
	vec_free(&maps->list);
	if (maps->perf_buffer)
		munmap(maps->perf_buffer, perf_mapping_bytes());
	*maps = (struct bench_maps){};
}
