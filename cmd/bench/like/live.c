// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/like/live.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "target/object/map_sizes.h"
#include "target/prog/chain.h"
#include "target/prog/describe.h"
#include "target/prog/select.h"

static void add_prog(struct live *live, __u32 id)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	struct bpf_prog_info info;
	struct live_prog *prog;

	if (fd < 0 || prog_read_info(fd, &info))
		return;
	prog = vec_push(&live->progs);
	*prog = (struct live_prog){ id, prog_whole_name(live->scan, fd, &info),
				    .btf_id = info.btf_id };
	prog_read_map_ids(fd, &prog->maps);
	prog_ids_sort(&prog->maps);
}

static void forget_progs(struct live *live)
{
	vec_for(prog, &live->progs) {
		free(prog->name);
		prog_ids_clear(&prog->maps);
	}
	vec_free(&live->progs);
}

const struct live_prog *live_find_prog(const struct live *live, __u32 id)
{
	size_t at = vec_lower_bound(prog, &live->progs, prog->id < id);

	return at < live->progs.count && live->progs.items[at].id == id ? &live->progs.items[at]
									: NULL;
}

struct live_map *live_find_map(const struct live *live, __u32 id)
{
	size_t at = vec_lower_bound(map, &live->maps, map->info.id < id);

	return at < live->maps.count && live->maps.items[at].info.id == id ? &live->maps.items[at]
									   : NULL;
}

/* An interface or an owner also selects callees, and libxdp's dispatcher with its programs. */
static int rank_as_entry(const struct live *live, const struct prog_chain *chain,
			 const struct live_prog *prog, const char *name)
{
	AUTO(prog_ids_clear) struct prog_ids callers = {};
	bool is_callee = false;

	prog_chain_callers(chain, prog->id, &callers);
	vec_for(id, &callers)
		is_callee |= *id != prog->id && live_find_prog(live, *id);
	return 2 * !strcmp(prog->name, name) + !is_callee;
}

static int choose_entry(struct live *live, const struct prog_chain *chain, const char *name)
{
	AUTO_FREE char *tied = NULL;
	int best = -1;

	vec_for(prog, &live->progs) {
		AUTO_FREE char *label = xasprintf("%u (%s)", prog->id, prog->name);
		int rank = rank_as_entry(live, chain, prog, name);

		if (rank > best)
			free(take_ptr(tied));
		if (rank >= best) {
			live->entry_id = rank > best ? prog->id : 0;
			text_append(&tied, ", ", label);
			best = rank;
		}
	}
	if (!tied)
		return log_err(-ENOENT, "the program for 'like' is gone; see 'bpfprof prog list'");
	if (!live->entry_id)
		return log_err(-EINVAL,
			       "'like' takes one program; write 'like id ID' with one of %s", tied);
	return 0;
}

static int find_progs(struct live *live, const struct args *args, const char *name)
{
	AUTO(prog_matches_clear) struct prog_matches matches = {};
	AUTO(prog_chain_freep) struct prog_chain *chain = NULL;
	AUTO(prog_ids_clear) struct prog_ids ids = {};
	int err = prog_select(live->scan, args, DEMAND_MATCHES, &matches);

	if (err)
		return err;
	chain = prog_chain_new(live->scan);
	vec_for(match, &matches)
		add_prog(live, match->id);
	err = choose_entry(live, chain, name);
	if (err)
		return err;
	forget_progs(live);
	*vec_push(&ids) = live->entry_id;
	prog_chain_callees(chain, &ids);
	vec_for(id, &ids)
		add_prog(live, *id);
	return 0;
}

/* For the maps that hold kernel objects. A lookup gives an id, and fails for an empty slot. */
static void read_slots(struct live_map *map)
{
	AUTO_FREE void *key = xcalloc(1, map->info.key_size);
	AUTO_FREE void *value = xcalloc(1, map->info.value_size);
	__u32 steps = 0;

	map->entries = map_entries_for(map->info.type, map->info.key_size, map->info.value_size);
	/* A hash starts again from its first key if the previous one is deleted meanwhile. */
	for (void *from = NULL;
	     steps++ / 2 < map->info.max_entries && !bpf_map_get_next_key(map->fd, from, key);
	     from = key) {
		if (!bpf_map_lookup_elem(map->fd, key, value))
			map_entries_add(&map->entries, key, value);
	}
}

static int compare_maps(const void *a, const void *b)
{
	return COMPARE(((const struct live_map *)a)->info.id,
		       ((const struct live_map *)b)->info.id);
}

static int open_maps(struct live *live, struct prog_ids *ids)
{
	LIBBPF_OPTS(bpf_get_fd_by_id_opts, options, .open_flags = BPF_F_RDONLY);

	prog_ids_sort(ids);
	vec_for(id, ids) {
		struct live_map map = { .fd = bpf_map_get_fd_by_id_opts(*id, &options) };
		__u32 size = sizeof(map.info);
		int err = map.fd < 0 ? map.fd : bpf_obj_get_info_by_fd(map.fd, &map.info, &size);

		if (err)
			fd_close(&map.fd);
		if (err && err != -ENOENT)
			return log_err(
				err,
				"cannot open map %u of program %u: %s; 'like' needs CAP_SYS_ADMIN and a descriptor for each map",
				*id, live->entry_id, strerror(-err));
		if (!err)
			*vec_push(&live->maps) = map;
	}
	vec_sort(&live->maps, compare_maps);
	return 0;
}

static int find_maps(struct live *live)
{
	AUTO(prog_ids_clear) struct prog_ids used = {};
	AUTO(prog_ids_clear) struct prog_ids inner = {};
	int err;

	vec_for(prog, &live->progs) {
		vec_for(id, &prog->maps)
			*vec_push(&used) = *id;
	}
	err = open_maps(live, &used);
	vec_for(map, &live->maps) {
		if (map_type_is_outer(map->info.type))
			read_slots(map);
		for (size_t i = 0; i < map->entries.count; i++) {
			__u32 id = *(__u32 *)map_entry_value(&map->entries, i);

			if (!prog_ids_have(&used, id))
				*vec_push(&inner) = id;
		}
	}
	return err ?: open_maps(live, &inner);
}

int live_open(struct live *live, const struct args *args, const char *name)
{
	char kib[32];

	live->scan = prog_scan_new();
	live->max_bytes = file_read_field(kib, sizeof(kib), "/proc/meminfo", "MemAvailable")
				  ? (__u64)sysconf(_SC_AVPHYS_PAGES) * getpagesize()
				  : strtoull(kib, NULL, 10) << 10;
	live->max_bytes /= MAP_MAX_INSTANCES;
	return find_progs(live, args, name) ?: find_maps(live);
}

struct legacy_def live_map_def(const struct live_map *map)
{
	return (struct legacy_def){ .type = map->info.type,
				    .key_size = map->info.key_size,
				    .value_size = map->info.value_size,
				    .max_entries = map->info.max_entries,
				    .flags = map->info.map_flags };
}

static void read_contents(struct live_map *map, __u32 limit)
{
	AUTO_FREE void *first = NULL;

	switch (map->info.type) {
	case BPF_MAP_TYPE_ARRAY_OF_MAPS:
	case BPF_MAP_TYPE_HASH_OF_MAPS:
	/* Programs only write to these. */
	case BPF_MAP_TYPE_RINGBUF:
	case BPF_MAP_TYPE_PERF_EVENT_ARRAY:
		return;
	case BPF_MAP_TYPE_QUEUE:
	case BPF_MAP_TYPE_STACK:
		first = xcalloc(1, map->info.value_size);
		if (bpf_map_lookup_elem(map->fd, NULL, first) != -ENOENT)
			map->unread = xstrdup("reading its entries would take them out");
		return;
	default:
		if (map->info.type == BPF_MAP_TYPE_PROG_ARRAY || map_type_redirects(map->info.type))
			read_slots(map);
		else if (map_entries_read(map->fd, &map->info, limit, &map->entries))
			map->unread = xasprintf("the kernel gives no copy of this %s",
						libbpf_bpf_map_type_str(map->info.type) ?: "map");
	}
}

int live_read_map(struct live *live, struct live_map *map, __u32 max_entries)
{
	struct legacy_def def = live_map_def(map);
	__u64 entry_bytes = map_entry_bytes(&def);
	__u64 room = (live->max_bytes - live->bytes) / entry_bytes;
	__u64 allocated = def.flags & BPF_F_NO_PREALLOC ? 0 : max_entries;

	if (map->is_read)
		return 0;
	map->is_read = true;
	if (allocated <= room)
		read_contents(map, MIN(max_entries, room));
	map->is_cut = map->entries.count > max_entries && max_entries < def.max_entries;
	if (map->is_cut)
		map->entries.count = max_entries;
	allocated = MAX(allocated, map->entries.count);
	if (allocated > room)
		return log_err(
			-E2BIG,
			"with %s, a copy of the maps passes %llu MiB, 1/%d of the available memory; shrink it with 'map NAME=ENTRIES'",
			map->info.name, live->max_bytes >> 20, MAP_MAX_INSTANCES);
	live->bytes += allocated * entry_bytes;
	return 0;
}

void live_close(struct live *live)
{
	vec_for(map, &live->maps)
		fd_close(&map->fd);
	prog_scan_freep(&live->scan);
	live->scan = NULL;
}

void live_clear(struct live *live)
{
	forget_progs(live);
	vec_for(map, &live->maps) {
		map_entries_clear(&map->entries);
		free(map->unread);
	}
	vec_free(&live->maps);
}
