/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A loaded program, its tail callees and their maps, for `like`. The maps are opened read-only, and
 * a lookup by system call takes nothing out of one, nor changes the order of an LRU.
 */
#pragma once

#include "bench/map_entries.h"
#include "target/object/legacy_maps.h"
#include "target/prog/prog.h"

struct live_prog {
	__u32 id;
	char *name;
	__u32 btf_id;
	struct prog_ids maps; /* sorted */
};

struct live_map {
	struct bpf_map_info info;
	int fd;
	bool is_read;
	bool is_cut; /* it has more entries than were asked for */
	char *unread; /* why its contents cannot be had, or NULL */
	struct map_entries entries; /* those of a map of programs or of maps have ids as values */
};

struct live {
	struct prog_scan *scan;
	__u32 entry_id;
	VEC(struct live_prog) progs;
	VEC(struct live_map) maps; /* by ascending id, and with the inner ones */
	__u64 max_bytes; /* of kernel memory, for one copy of the maps */
	__u64 bytes;
};

/* Into a zeroed `live`. Of several programs that args->progs selects, it prefers `name`. */
int live_open(struct live *live, const struct args *args, const char *name);
/* NULL if it vanished before it could be opened. */
struct live_map *live_find_map(const struct live *live, __u32 id);
const struct live_prog *live_find_prog(const struct live *live, __u32 id);
struct legacy_def live_map_def(const struct live_map *map);
/* Reads it, once, for a copy with that size. It fails if the copies pass `max_bytes`. */
int live_read_map(struct live *live, struct live_map *map, __u32 max_entries);
/* Lets go of the kernel's objects, and keeps what was read. */
void live_close(struct live *live);
void live_clear(struct live *live);

/* These hold devices or CPUs for bpf_redirect_map(). */
static inline bool map_type_redirects(__u32 type)
{
	return type == BPF_MAP_TYPE_DEVMAP || type == BPF_MAP_TYPE_DEVMAP_HASH ||
	       type == BPF_MAP_TYPE_CPUMAP;
}
