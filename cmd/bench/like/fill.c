// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Nothing live goes into a copy: a live callee or inner map would take the runs' writes. */
#include "bench/like/like.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/text.h"
#include "bench/netns.h"

#define NAMES_SHOWN 8

struct filler {
	const struct like_plan *plan;
	const struct object *object;
	struct notes *notes;
	int *inner_fds; /* by the index in live->maps; 0 until it is created */
};

/* A new array holds zeros. The kernel would write millions of them one by one, in each load. */
static bool is_there_already(const struct map_entries *from, size_t i, const struct legacy_def *def)
{
	const char *value = map_entry_value(from, i);

	return map_type_is_array(def->type) &&
	       *(__u32 *)map_entry_key(from, i) < def->max_entries && !*value &&
	       !memcmp(value, value + 1, from->value_size - 1);
}

/* A map that has become per-CPU, or has ceased to be, takes the first CPU's values. */
static struct map_entries convert(const struct map_entries *from, const struct legacy_def *def)
{
	struct map_entries to = map_entries_for(def->type, def->key_size, def->value_size);
	AUTO_FREE char *spread = xcalloc(1, to.value_size);

	for (size_t i = 0; i < from->count; i++) {
		const char *value = map_entry_value(from, i);

		if (is_there_already(from, i, def))
			continue;
		if (to.value_size > from->value_size) {
			for (size_t at = 0; at < to.value_size; at += roundup(def->value_size, 8))
				memcpy(spread + at, value, def->value_size);
			value = spread;
		}
		map_entries_add(&to, map_entry_key(from, i), value);
	}
	return to;
}

/* An LRU evicts without an error, and keeps some of its room in reserve for each CPU. */
static __u32 count_evicted(int fd, const struct legacy_def *def, __u32 written)
{
	AUTO(map_entries_clear) struct map_entries kept = {};
	struct bpf_map_info info = {};

	if ((def->type != BPF_MAP_TYPE_LRU_HASH && def->type != BPF_MAP_TYPE_LRU_PERCPU_HASH) ||
	    bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }) ||
	    map_entries_read(fd, &info, written, &kept))
		return 0;
	return written - MIN(kept.count, written);
}

static void write_entries(const struct filler *self, const char *name, int fd,
			  const struct legacy_def *def, const struct map_entries *entries)
{
	__u32 refused = 0;
	int err = map_entries_write(fd, entries, &refused);

	if (!err && !self->plan->was_filled)
		refused = count_evicted(fd, def, entries->count);
	if (refused)
		notes_add(self->notes, NOTE_NOT_COPIED,
			  "%u of the entries in the map %s are not copied: %s", refused, name,
			  !err || err == -E2BIG ? "it has no room for them; enlarge it with 'map'"
						: strerror(-err));
}

static void fill_data(const struct filler *self, const char *name, int fd,
		      const struct legacy_def *def, const struct live_map *from)
{
	AUTO(map_entries_clear) struct map_entries converted = {};
	bool differs = map_type_is_array(def->type) ||
		       map_type_is_per_cpu(def->type) != map_type_is_per_cpu(from->info.type);

	if (differs)
		converted = convert(&from->entries, def);
	write_entries(self, name, fd, def, differs ? &converted : &from->entries);
	if (from->is_cut)
		notes_add(self->notes, NOTE_NOT_COPIED,
			  "only %u entries of the map %s are copied, as 'map' has it",
			  from->entries.count, name);
}

/* The kernel needs the BTF to find a lock or a timer in the values. */
static int create_inner(const struct legacy_def *def, const struct live_map *from)
{
	AUTO_CLOSE int btf_fd = from->info.btf_id ? bpf_btf_get_fd_by_id(from->info.btf_id) : -1;
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = def->flags,
		    .map_extra = from->info.map_extra);

	if (btf_fd >= 0) {
		options.btf_fd = btf_fd;
		options.btf_key_type_id = from->info.btf_key_type_id;
		options.btf_value_type_id = from->info.btf_value_type_id;
	}
	return bpf_map_create(def->type, from->info.name, def->key_size, def->value_size,
			      def->max_entries, &options);
}

/* One map may be in several slots, and may be one that the object defines. */
static int inner_fd_for(const struct filler *self, const struct map_copy *outer,
			const struct live_map *from)
{
	int *fd = &self->inner_fds[from - self->plan->live->maps.items];
	struct legacy_def def = outer->inner;

	vec_for(copy, &self->plan->maps) {
		if (copy->from == from)
			return object_find_map(self->object, copy->name);
	}
	if (*fd)
		return *fd;
	def.max_entries = outer->has_inner_size ? def.max_entries : from->info.max_entries;
	*fd = create_inner(&def, from);
	if (*fd < 0)
		return log_err(
			*fd,
			"cannot copy an inner map of %s: %s; check ulimit -n and the free memory",
			outer->name, strerror(-*fd));
	fill_data(self, outer->name, *fd, &def, from);
	if (from->unread)
		notes_add(self->notes, NOTE_NOT_COPIED, "the maps in %s are not copied: %s",
			  outer->name, from->unread);
	return *fd;
}

static int fill_outer(const struct filler *self, const struct map_copy *copy, int outer_fd)
{
	const struct map_entries *slots = &copy->from->entries;
	AUTO(map_entries_clear)
	struct map_entries fds = map_entries_for(copy->def.type, slots->key_size, sizeof(int));

	for (size_t i = 0; i < slots->count; i++) {
		const struct live_map *from =
			live_find_map(self->plan->live, *(__u32 *)map_entry_value(slots, i));
		int fd = from ? inner_fd_for(self, copy, from) : 0;

		if (fd < 0)
			return fd;
		if (from)
			map_entries_add(&fds, map_entry_key(slots, i), &fd);
	}
	write_entries(self, copy->name, outer_fd, &copy->def, &fds);
	return 0;
}

static int prog_fd_for(const struct filler *self, const struct live_prog *prog)
{
	const struct prog_copy *copy = &self->plan->progs[prog - self->plan->live->progs.items];

	for_each_part(part, self->object) {
		if (part->file == copy->file)
			return bpf_program__fd(
				bpf_object__find_program_by_name(part->bpf, copy->name));
	}
	return -1;
}

/* The slots that the object fills itself stay, unless a live program's namesake takes one. */
static void fill_programs(const struct filler *self, const struct map_copy *copy, int array_fd)
{
	const struct map_entries *slots = &copy->from->entries;
	AUTO_FREE char *missing = NULL;
	size_t count = 0;

	for (size_t i = 0; i < slots->count; i++) {
		const struct live_prog *prog =
			live_find_prog(self->plan->live, *(__u32 *)map_entry_value(slots, i));
		int fd = prog ? prog_fd_for(self, prog) : -1;
		const __u32 *key = map_entry_key(slots, i);
		AUTO_FREE char *slot = NULL;

		if ((fd >= 0 && !bpf_map_update_elem(array_fd, key, &fd, BPF_ANY)) ||
		    count++ > NAMES_SHOWN)
			continue;
		slot = xasprintf("[%u] %s", *key, prog ? prog->name : "(just loaded)");
		text_append(&missing, ", ", count > NAMES_SHOWN ? "..." : slot);
	}
	if (missing)
		notes_add(
			self->notes, NOTE_NOT_COPIED,
			"no one program of the build fits these slots of %s: %s; add their objects with 'with', or fill them in 'setup'",
			copy->name, missing);
}

/* The verdict depends only on which slots are filled. A CPU map takes the 1 as a queue's length. */
static void fill_redirects(const struct filler *self, const struct map_copy *copy, int fd)
{
	struct bpf_devmap_val target = { .ifindex = LOOPBACK_IFINDEX };
	const struct map_entries *slots = &copy->from->entries;

	for (size_t i = 0; i < slots->count; i++) {
		if (bpf_map_update_elem(fd, map_entry_key(slots, i), &target, BPF_ANY))
			notes_add(self->notes, NOTE_NOT_COPIED,
				  "some slots of the map %s are not copied: %m", copy->name);
	}
}

int like_fill(struct like_plan *plan, const struct object *object)
{
	AUTO_FREE int *inner_fds = xcalloc(plan->live->maps.count + 1, sizeof(int));
	struct filler self = { plan, object, &plan->notes, inner_fds };
	int err = 0;

	vec_for(copy, &plan->maps) {
		int fd = copy->from && !copy->from->unread ? object_find_map(object, copy->name)
							   : -1;

		if (err || fd < 0)
			continue;
		if (copy->def.type == BPF_MAP_TYPE_PROG_ARRAY)
			fill_programs(&self, copy, fd);
		else if (map_type_is_outer(copy->def.type))
			err = fill_outer(&self, copy, fd);
		else if (map_type_redirects(copy->def.type))
			fill_redirects(&self, copy, fd);
		else
			fill_data(&self, copy->name, fd, &copy->def, copy->from);
	}
	for (size_t i = 0; i < plan->live->maps.count; i++) {
		if (inner_fds[i] > 0)
			close(inner_fds[i]);
	}
	plan->was_filled = true;
	return err;
}

void like_add_notes(const struct like_plan *plan, const struct bench_maps *maps,
		    struct notes *notes)
{
	notes_merge(notes, &plan->notes);
	vec_for(copy, &plan->maps) {
		const char *failure = copy->failure ?: copy->from->unread;

		vec_for(map, &maps->list) {
			if (failure && map->is_used && !strcmp(map->name, copy->name))
				notes_add(notes, NOTE_NOT_COPIED,
					  "the map %s is not copied: %s; 'setup' can fill it",
					  copy->name, failure);
		}
	}
}
