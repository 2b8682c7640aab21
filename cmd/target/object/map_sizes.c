// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/map_sizes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/value.h"

/* A map is created for each load, so a default is as large as is still quick to allocate. */
#define DEFAULT_BYTES (4U << 20)
#define DEFAULT_MAX_ENTRIES 65536U
/* What a hash map keeps beside each key and value, with its bucket. */
#define ENTRY_OVERHEAD_BYTES 64
#define KERNEL_NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define BPF_STACK_BYTES 512
/* From Linux 6.2. */
#define MAP_TYPE_CGRP_STORAGE 32

static bool is_ring_buffer(__u32 type)
{
	return type == BPF_MAP_TYPE_RINGBUF || type == BPF_MAP_TYPE_USER_RINGBUF;
}

static bool has_entries(__u32 type)
{
	switch (type) {
	case BPF_MAP_TYPE_CGROUP_STORAGE:
	case BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE:
	case BPF_MAP_TYPE_SK_STORAGE:
	case BPF_MAP_TYPE_INODE_STORAGE:
	case BPF_MAP_TYPE_TASK_STORAGE:
	case MAP_TYPE_CGRP_STORAGE:
	case BPF_MAP_TYPE_STRUCT_OPS:
		return false;
	default:
		return true;
	}
}

__u64 map_entry_bytes(const struct legacy_def *def)
{
	int copies = map_type_is_per_cpu(def->type) ? libbpf_num_possible_cpus() : 1;

	if (is_ring_buffer(def->type))
		return 1;
	return (__u64)def->value_size * copies + def->key_size + ENTRY_OVERHEAD_BYTES;
}

/* Loaders often give a map one entry for each CPU, and the program looks up its own. */
static __u32 default_entries(const struct legacy_def *def)
{
	__u32 cpus = libbpf_num_possible_cpus();

	if (is_ring_buffer(def->type))
		return DEFAULT_BYTES;
	if (def->type == BPF_MAP_TYPE_CPUMAP || def->type == BPF_MAP_TYPE_PERF_EVENT_ARRAY)
		return cpus;
	return MAX(cpus, MIN(DEFAULT_BYTES / map_entry_bytes(def), DEFAULT_MAX_ENTRIES));
}

static bool has_default_inner(const struct map_def *map)
{
	return map_type_is_outer(map->def.type) && map->inner < 0;
}

static void add_map(struct map_sizes *sizes, const char *name, struct legacy_def def, int inner)
{
	struct map_def *map = vec_push(&sizes->maps);

	if (!def.value_size && map_type_is_outer(def.type))
		def.value_size = sizeof(int);
	if (!def.value_size && def.type == BPF_MAP_TYPE_STACK_TRACE)
		def.value_size = PERF_MAX_STACK_DEPTH * sizeof(__u64);
	*map = (struct map_def){
		.name = xstrdup(name),
		.def = def,
		.is_resized = !def.max_entries && has_entries(def.type),
		.inner = map_type_is_outer(def.type) ? inner : -1,
		.inner_fd = -1,
	};
	if (map->is_resized)
		map->def.max_entries = default_entries(&def);
	/* Every loader gives a perf event array an entry for each CPU, so that is no guess. */
	map->has_default_size = map->is_resized && def.type != BPF_MAP_TYPE_PERF_EVENT_ARRAY;
	if (has_default_inner(map))
		sizes->default_inner = (struct legacy_def){ .type = BPF_MAP_TYPE_HASH,
							    .key_size = sizeof(__u32),
							    .value_size = sizeof(__u32),
							    .max_entries = 1 };
}

static struct legacy_def def_of(const struct bpf_map *map)
{
	return (struct legacy_def){ .type = bpf_map__type(map),
				    .key_size = bpf_map__key_size(map),
				    .value_size = bpf_map__value_size(map),
				    .max_entries = bpf_map__max_entries(map),
				    .flags = bpf_map__map_flags(map) };
}

void map_sizes_read(struct map_sizes *sizes, const struct bpf_object *bpf,
		    const struct legacy_maps *legacy)
{
	struct bpf_map *map;

	vec_for(old, &legacy->maps)
		add_map(sizes, old->name, old->def, legacy_maps_find_inner(legacy, &old->def));
	bpf_object__for_each_map(map, bpf)
	{
		const struct bpf_map *inner = bpf_map__inner_map(map);

		if (!bpf_map__is_internal(map))
			add_map(sizes, bpf_map__name(map), def_of(map),
				inner ? (int)sizes->maps.count + 1 : -1);
		if (inner)
			add_map(sizes, bpf_map__name(inner), def_of(inner), -1);
	}
}

void map_sizes_add_inner(struct map_sizes *sizes, size_t outer, struct legacy_def def)
{
	AUTO_FREE char *name = xasprintf("%s.inner", sizes->maps.items[outer].name);

	sizes->maps.items[outer].inner = (int)sizes->maps.count;
	add_map(sizes, name, def, -1);
	sizes->maps.items[sizes->maps.count - 1].is_resized = true;
}

struct map_def *map_sizes_find(const struct map_sizes *sizes, const char *name)
{
	vec_for(map, &sizes->maps) {
		if (!strcmp(map->name, name))
			return map;
	}
	return NULL;
}

void map_def_resize(struct map_def *map, __u32 max_entries)
{
	map->def.max_entries = max_entries;
	map->has_default_size = false;
	map->is_resized = true;
}

int map_sizes_share(struct map_sizes *earlier, const char *earlier_path, struct map_sizes *later,
		    const char *later_path)
{
	vec_for(map, &later->maps) {
		struct map_def *first = map_sizes_find(earlier, map->name);

		if (!first || first->is_shared)
			continue;
		if (first->def.type != map->def.type || first->def.key_size != map->def.key_size ||
		    first->def.value_size != map->def.value_size)
			return log_err(
				-EINVAL,
				"the map %s has another type, key or value in %s than in %s, so they cannot share it; build both from one definition",
				map->name, later_path, earlier_path);
		if (!map->has_default_size &&
		    (first->has_default_size || map->def.max_entries > first->def.max_entries)) {
			first->def.max_entries = map->def.max_entries;
			first->has_default_size = false;
		}
		map->is_shared = true;
		map->has_default_size = false;
	}
	return 0;
}

int map_sizes_set(struct map_sizes *sizes, const char *path, const char *assignment)
{
	size_t length = strcspn(assignment, "=");
	AUTO_FREE char *name = xcheck(strndup(assignment, length));
	struct map_def *map = map_sizes_find(sizes, name);
	__u64 memory = (__u64)sysconf(_SC_PHYS_PAGES) * getpagesize();
	const char *text = assignment + length + 1;
	__u64 entries;
	__u64 limit;

	if (!map)
		return -ENOENT;
	if (!has_entries(map->def.type))
		return log_err(-EUSAGE,
			       "the map %s of %s is of a type that has no size; leave it out",
			       map->name, path);
	limit = MIN(memory / MAP_MAX_INSTANCES / map_entry_bytes(&map->def), INT32_MAX);
	if (!value_number(text, strncasecmp(text, "0x", 2) ? 10 : 0, limit, &entries) || !entries)
		return log_err(
			-EUSAGE,
			"bad map '%s'; give a whole number of %s from 1 to %llu, which this machine has memory for",
			assignment, is_ring_buffer(map->def.type) ? "bytes" : "entries", limit);
	if (is_ring_buffer(map->def.type) && (!powerof2(entries) || entries % getpagesize()))
		return log_err(-EUSAGE,
			       "bad map '%s'; give a ring buffer's bytes, a power of two from %d",
			       assignment, getpagesize());
	map_def_resize(map, entries);
	map->is_set = true;
	return 0;
}

int map_sizes_reject(const struct map_sizes *sizes, const char *path, const char *assignment)
{
	AUTO_FREE char *name = xcheck(strndup(assignment, strcspn(assignment, "=")));
	struct text_hint hint = { .word = name };
	AUTO_FREE char *names = NULL;

	vec_for(map, &sizes->maps) {
		text_hint_offer(&hint, map->name);
		text_append(&names, ", ", map->name);
	}
	return log_err(-EUSAGE, "%s has no map '%s'; %s %s%s", path, name,
		       hint.best ? "did you mean" : "it has", hint.best ?: names ?: "none",
		       hint.best ? "?" : "");
}

void map_sizes_apply(const struct map_sizes *sizes, struct bpf_object *bpf)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf)
	{
		const struct map_def *found = map_sizes_find(sizes, bpf_map__name(map));

		if (!found)
			continue;
		bpf_map__set_max_entries(map, found->def.max_entries);
		if (!bpf_map__value_size(map) && found->def.value_size)
			bpf_map__set_value_size(map, found->def.value_size);
		if (found->inner_fd >= 0)
			bpf_map__set_inner_map_fd(map, found->inner_fd);
	}
}

int map_def_create(const struct map_def *map, const char *path)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = map->def.flags,
		    .inner_map_fd = MAX(map->inner_fd, 0));
	const struct legacy_def *def = &map->def;
	bool has_valid_name = !map->name[strspn(map->name, KERNEL_NAME_CHARS)];
	int fd = bpf_map_create(def->type, has_valid_name ? map->name : NULL, def->key_size,
				def->value_size, def->max_entries, &options);

	if (fd < 0)
		return log_err(
			fd,
			"cannot create the map %s of %s (type %u, key %u, value %u, %u entries): %s; check its definition",
			map->name, path, def->type, def->key_size, def->value_size,
			def->max_entries, strerror(-fd));
	return fd;
}

/* libbpf 1.1 crashes if it is asked to resize an inner map, so such a one is created here. */
int map_sizes_create_inners(struct map_sizes *sizes, const char *path)
{
	const struct map_def fallback = { .name = "inner", .def = sizes->default_inner };

	vec_for(map, &sizes->maps) {
		const struct map_def *inner =
			map->inner < 0 ? NULL : &sizes->maps.items[map->inner];

		if (has_default_inner(map))
			inner = &fallback;
		else if (!inner || map->inner_fd >= 0 || !(inner->is_resized || map->def.inner_id))
			continue;
		fd_close(&map->inner_fd);
		map->inner_fd = map_def_create(inner, path);
		if (map->inner_fd < 0)
			return map->inner_fd;
	}
	return 0;
}

/*
 * A value must hold what the program reads of it, and be no longer than what the program passes to
 * an update from its stack. So it grows only as far as the verifier demands.
 */
bool map_sizes_fit_inner(struct map_sizes *sizes, const char *log)
{
	AUTO_FREE char *words = xasprintf("invalid access to map value, value_size=%u off=",
					  sizes->default_inner.value_size);
	const char *found = strstr(log, words);
	const char *size = found ? strstr(found, " size=") : NULL;
	__u64 needed;

	if (sizes->default_inner.type != BPF_MAP_TYPE_HASH)
		return false;
	if (strstr(log, "cannot pass map_type 1 into func bpf_ringbuf_")) {
		sizes->default_inner = (struct legacy_def){ .type = BPF_MAP_TYPE_RINGBUF,
							    .max_entries = getpagesize() };
		return true;
	}
	if (!size)
		return false;
	needed = strtoul(found + strlen(words), NULL, 10) +
		 strtoul(size + strlen(" size="), NULL, 10);
	if (needed <= sizes->default_inner.value_size || needed > DEFAULT_BYTES)
		return false;
	sizes->default_inner.value_size = needed > BPF_STACK_BYTES ? 2 * needed : needed;
	return true;
}

void map_sizes_add_notes(const struct map_sizes *sizes, struct notes *notes)
{
	AUTO_FREE char *defaults = NULL;
	AUTO_FREE char *outers = NULL;

	vec_for(map, &sizes->maps) {
		AUTO_FREE char *size = xasprintf("%s=%u", map->name, map->def.max_entries);

		if (map->has_default_size)
			text_append(&defaults, ", ", size);
		if (has_default_inner(map))
			text_append(&outers, ", ", map->name);
	}
	if (defaults)
		notes_add(
			notes, NOTE_DEFAULT_MAP,
			"maps that its loader would size got defaults: %s; give them with 'map NAME=ENTRIES'",
			defaults);
	if (outers)
		notes_add(
			notes, NOTE_DEFAULT_MAP,
			"no inner map is defined for %s, so it is empty unless 'setup' adds maps of type %s, key %u and value %u; size it with 'map NAME=ENTRIES'",
			outers, libbpf_bpf_map_type_str(sizes->default_inner.type),
			sizes->default_inner.key_size, sizes->default_inner.value_size);
}

void map_sizes_clear(struct map_sizes *sizes)
{
	vec_for(map, &sizes->maps) {
		free(map->name);
		fd_close(&map->inner_fd);
	}
	vec_free(&sizes->maps);
	*sizes = (struct map_sizes){};
}
