// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The kernel keeps 15 characters of a map's name, and programs that were loaded apart may each have
 * a map or a variable of one name. So a pair is taken only if nothing else fits as well.
 */
#include "bench/like/like.h"

#include <fnmatch.h>

#include "target/object/typed_value.h"

#define MAX_TYPE_DEPTH 32

static bool has_kernel_name(const char *name, const char *kernel_name)
{
	return *kernel_name && !strncmp(name, kernel_name, BPF_OBJ_NAME_LEN - 1);
}

/* How many of the maps that the live program uses the file defines too. */
static int count_common_maps(const struct live *live, const struct live_prog *prog,
			     const struct object_file *file)
{
	int count = 0;

	vec_for(id, &prog->maps) {
		const struct live_map *map = live_find_map(live, *id);

		vec_for(def, &file->sizes.maps)
			count += map && has_kernel_name(def->name, map->info.name);
	}
	return count;
}

/* Without BTF, the kernel has only the start of a program's name too. */
static struct prog_copy pair_prog(const struct live *live, const struct live_prog *prog,
				  const struct object_file *first)
{
	struct prog_copy found = {};
	struct bpf_program *program;
	int best = -1;

	for_each_part(file, first) {
		bpf_object__for_each_program(program, file->bpf)
		{
			const char *name = bpf_program__name(program);
			int rank;

			if (prog->btf_id ? strcmp(name, prog->name) != 0
					 : !has_kernel_name(name, prog->name))
				continue;
			rank = count_common_maps(live, prog, file);
			if (rank >= best)
				found = (struct prog_copy){ rank > best ? file : NULL, name };
			best = rank > best ? rank : best;
		}
	}
	return found;
}

/* 2 if the live entry uses the map and the file has the entry, 1 for another of its programs. */
static int closeness(const struct like_plan *plan, const struct object_file *file,
		     const struct live_map *map)
{
	int best = 0;

	vec_for(prog, &plan->live->progs) {
		if (!prog_ids_have(&prog->maps, map->info.id))
			continue;
		if (prog->id == plan->live->entry_id && !file->index)
			return 2;
		best |= plan->progs[prog - plan->live->progs.items].file == file;
	}
	return best;
}

static const struct btf_type *resolve(const struct btf *btf, __u32 id)
{
	int resolved = btf && id ? btf__resolve_type(btf, id) : -1;
	const struct btf_type *type = resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;

	return type && btf_is_array(type) ? resolve(btf, btf_array(type)->type) : type;
}

/* Whether a member that both types have lies elsewhere in one. Members may be renamed. */
static bool has_moved_member(const struct btf *a_btf, __u32 a_id, const struct btf *b_btf,
			     __u32 b_id, int depth)
{
	const struct btf_type *a = resolve(a_btf, a_id);
	const struct btf_type *b = resolve(b_btf, b_id);

	if (!a || !b || !btf_is_composite(a) || !btf_is_composite(b) || depth == MAX_TYPE_DEPTH)
		return false;
	for (__u32 i = 0; i < btf_vlen(a); i++) {
		const char *name = btf__name_by_offset(a_btf, btf_members(a)[i].name_off) ?: "";

		for (__u32 j = 0; j < btf_vlen(b); j++) {
			bool is_there = btf_member_bit_offset(a, i) == btf_member_bit_offset(b, j);

			if (strcmp(name, btf__name_by_offset(b_btf, btf_members(b)[j].name_off)) !=
				    0 ||
			    (!*name && !is_there))
				continue;
			if (!is_there || has_moved_member(a_btf, btf_members(a)[i].type, b_btf,
							  btf_members(b)[j].type, depth + 1))
				return true;
		}
	}
	return false;
}

static bool holds_data(__u32 type)
{
	return map_type_is_array(type) || map_type_is_per_cpu(type) || type == BPF_MAP_TYPE_HASH ||
	       type == BPF_MAP_TYPE_LRU_HASH || type == BPF_MAP_TYPE_LPM_TRIE;
}

/* A build may try another type of map for the same entries. */
static bool takes_entries(const struct legacy_def *def, const struct bpf_map_info *info)
{
	return def->key_size == info->key_size && def->value_size == info->value_size &&
	       (def->type == info->type || (holds_data(def->type) && holds_data(info->type)) ||
		(map_type_is_outer(def->type) && map_type_is_outer(info->type)));
}

/* 0 if the name differs, and 1 if only that agrees. A pin has the whole name. */
static int rank_map(const struct like_plan *plan, const struct object_file *file,
		    const struct map_def *def, const struct live_map *map)
{
	bool is_pinned;

	if (!has_kernel_name(def->name, map->info.name) || strchr(def->name, '.'))
		return 0;
	if (!takes_entries(&def->def, &map->info))
		return 1;
	is_pinned = strlen(def->name) >= BPF_OBJ_NAME_LEN - 1 &&
		    prog_scan_map_is_pinned_as(plan->live->scan, map->info.id, def->name);
	return 2 + 16 * is_pinned + 4 * closeness(plan, file, map) +
	       2 * (def->def.type == map->info.type) +
	       (!def->is_resized && def->def.max_entries == map->info.max_entries);
}

static bool has_other_layout(const struct like_plan *plan, const struct object_file *file,
			     const struct map_def *def, const struct live_map *map)
{
	const struct bpf_map *own = bpf_object__find_map_by_name(file->bpf, def->name);
	const struct btf *theirs = prog_scan_btf(plan->live->scan, map->info.btf_id);
	const struct btf *btf = bpf_object__btf(file->bpf);

	return own && (has_moved_member(btf, bpf_map__btf_key_type_id(own), theirs,
					map->info.btf_key_type_id, 0) ||
		       has_moved_member(btf, bpf_map__btf_value_type_id(own), theirs,
					map->info.btf_value_type_id, 0));
}

static struct map_copy pair_map(const struct like_plan *plan, const struct object_file *file,
				const struct map_def *def)
{
	struct map_copy copy = { .name = def->name };
	bool is_tied = false;
	int best = 0;

	vec_for(map, &plan->live->maps) {
		int rank = rank_map(plan, file, def, map);

		is_tied = rank > best ? false : is_tied || rank == best;
		copy.from = rank > best ? map : copy.from;
		best = rank > best ? rank : best;
	}
	vec_for(other, &file->sizes.maps)
		is_tied |= best && other != def && rank_map(plan, file, other, copy.from) >= best;
	if (!best)
		copy.failure = "the live program uses none of that name";
	else if (best == 1 || (!is_tied && has_other_layout(plan, file, def, copy.from)))
		copy.failure = "the live one has another key or value";
	else if (is_tied)
		copy.failure = "several fit the 15 characters that the kernel keeps of its name";
	if (copy.failure)
		copy.from = NULL;
	return copy;
}

/* The size in the live program's source, where `__uint(max_entries, N)` is an int (*)[N]; or 0. */
static __u32 declared_entries(const struct live *live, const struct live_map *map, const char *name)
{
	const struct btf *btf = NULL;
	const struct btf_type *def;

	vec_for(prog, &live->progs) {
		if (!btf && prog_ids_have(&prog->maps, map->info.id))
			btf = prog_scan_btf(live->scan, prog->btf_id);
	}
	def = btf ? resolve(btf, btf__find_by_name_kind(btf, name, BTF_KIND_VAR)) : NULL;
	for (__u32 i = 0; def && btf_is_struct(def) && i < btf_vlen(def); i++) {
		const struct btf_member *member = btf_members(def) + i;
		const struct btf_type *type = resolve(btf, member->type);

		type = type && btf_is_ptr(type) ? btf__type_by_id(btf, type->type) : NULL;
		if (type && btf_is_array(type) &&
		    !strcmp(btf__name_by_offset(btf, member->name_off), "max_entries"))
			return btf_array(type)->nelems;
	}
	return 0;
}

/* A build that has enlarged a map which its loader leaves alone, or made it an array, needs that.
 */
static void take_size(const struct live *live, struct map_def *def, const struct live_map *map)
{
	__u32 size = map->info.max_entries;

	if (def->is_set || def->def.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY ||
	    (size == def->def.max_entries && !def->has_default_size))
		return;
	if (!def->has_default_size &&
	    ((map_type_is_array(def->def.type) && !map_type_is_array(map->info.type)) ||
	     (def->def.max_entries > size && declared_entries(live, map, def->name) == size)))
		return;
	map_def_resize(def, size);
}

/* All the inner maps of one outer map have one type, key and value, and arrays also one size. */
static int plan_inner_maps(struct live *live, struct map_sizes *sizes, size_t outer,
			   struct map_copy *copy)
{
	const struct map_entries *slots = &copy->from->entries;
	int err = 0;

	for (size_t i = 0; !err && i < slots->count; i++) {
		struct live_map *map = live_find_map(live, *(__u32 *)map_entry_value(slots, i));
		struct map_def *inner;

		if (!map)
			continue;
		if (sizes->maps.items[outer].inner < 0)
			map_sizes_add_inner(sizes, outer, live_map_def(map));
		inner = &sizes->maps.items[sizes->maps.items[outer].inner];
		if (!takes_entries(&inner->def, &map->info)) {
			copy->from = NULL;
			copy->failure = "the live one's inner maps have another key or value";
			return 0;
		}
		if (inner->has_default_size ||
		    (map_type_is_array(inner->def.type) && !(inner->def.flags & BPF_F_INNER_MAP)))
			take_size(live, inner, map);
		copy->inner = inner->def;
		copy->has_inner_size = inner->is_set || (map_type_is_array(inner->def.type) &&
							 !(inner->def.flags & BPF_F_INNER_MAP));
		err = live_read_map(live, map,
				    inner->is_set ? inner->def.max_entries : map->info.max_entries);
	}
	return err;
}

static int plan_maps(struct like_plan *plan, struct live *live, struct object_file *file)
{
	size_t first = plan->maps.count;
	int err = 0;

	/* Sizes tell maps apart, so all are paired before any is resized. */
	vec_for(def, &file->sizes.maps) {
		if (!def->is_shared)
			*vec_push(&plan->maps) = pair_map(plan, file, def);
	}
	for (size_t i = first; !err && i < plan->maps.count; i++) {
		struct map_copy *copy = &plan->maps.items[i];
		struct map_def *def = map_sizes_find(&file->sizes, copy->name);

		if (!copy->from)
			continue;
		take_size(live, def, copy->from);
		copy->def = def->def;
		err = live_read_map(live, live_find_map(live, copy->from->info.id),
				    def->is_set ? def->def.max_entries
						: copy->from->info.max_entries);
		if (!err && map_type_is_outer(def->def.type))
			err = plan_inner_maps(live, &file->sizes, def - file->sizes.maps.items,
					      copy);
	}
	return err;
}

/* Where a live section of data has a variable of that name, or NULL. */
static const struct btf_var_secinfo *find_variable(const struct btf *btf,
						   const struct live_map *map, const char *name)
{
	const struct btf_type *section =
		btf ? btf__type_by_id(btf, map->info.btf_value_type_id) : NULL;

	for (__u32 i = 0; section && btf_is_datasec(section) && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *place = btf_var_secinfos(section) + i;

		if (!strcmp(name,
			    btf__name_by_offset(btf, btf__type_by_id(btf, place->type)->name_off)))
			return place;
	}
	return NULL;
}

struct live_value {
	const void *bytes; /* NULL if there is none */
	const char *failure;
	int rank;
};

static int find_value(const struct like_plan *plan, struct live *live,
		      const struct object_file *file, const struct variable *variable,
		      struct live_value *value)
{
	vec_for(map, &live->maps) {
		bool is_section =
			map->info.type == BPF_MAP_TYPE_ARRAY && !map->info.btf_key_type_id;
		const struct btf *btf =
			is_section ? prog_scan_btf(live->scan, map->info.btf_id) : NULL;
		const struct btf_var_secinfo *place = find_variable(btf, map, variable->name);
		int rank = place ? 1 + closeness(plan, file, map) : 0;
		int err = rank ? live_read_map(live, map, 1) : 0;
		const char *bytes;

		if (err)
			return err;
		if (!rank || rank < value->rank || !map->entries.count)
			continue;
		bytes = map->entries.values + place->offset;
		if (rank > value->rank)
			*value = (struct live_value){ .bytes = bytes, .rank = rank };
		if (place->size != variable->place.size ||
		    has_moved_member(bpf_object__btf(file->bpf), variable->type, btf, place->type,
				     0))
			value->failure = "the live one has another type";
		else if (!value->failure && memcmp(value->bytes, bytes, place->size) != 0)
			value->failure = "live programs have different values for it";
	}
	return 0;
}

static bool lacks_btf_for_data(const struct live *live, const struct object_file *file)
{
	vec_for(map, &live->maps) {
		if ((!map->info.btf_id || !bpf_object__btf(file->bpf)) &&
		    !fnmatch("*.@(bss|data|rodata)", map->info.name, FNM_EXTMATCH))
			return true;
	}
	return false;
}

static int plan_variables(struct like_plan *plan, struct live *live, struct object_file *file)
{
	AUTO(variables_clear) struct variables variables = variables_of(file->bpf);

	vec_for(variable, &variables) {
		struct live_value value = {};
		int err = find_value(plan, live, file, variable, &value);

		if (err)
			return err;
		/* A constant that is not volatile is part of the code, as a table or a text is. */
		if (bpf_map__map_flags(variable->map) & BPF_F_RDONLY_PROG &&
		    !type_is_volatile(bpf_object__btf(file->bpf), variable->type)) {
			if (!value.bytes || strchr(variable->name, '.') ||
			    (!value.failure &&
			     !memcmp(value.bytes, variable_initial_value(variable),
				     variable->place.size)))
				continue;
			value.failure = "it is a constant of the build, and not volatile";
		}
		if (value.failure)
			notes_add(&plan->notes, NOTE_NOT_COPIED,
				  "the variable %s is not copied: %s; give it with 'set'",
				  variable->name, value.failure);
		else if (value.bytes)
			settings_put(&file->settings, variable, value.bytes);
	}
	return 0;
}

int like_plan(struct like_plan *plan, struct live *live, struct object_file *file)
{
	int err = 0;

	plan->live = live;
	plan->progs = xcalloc(live->progs.count + 1, sizeof(*plan->progs));
	for (size_t i = 0; i < live->progs.count; i++)
		plan->progs[i] = pair_prog(live, &live->progs.items[i], file);
	for_each_part(part, file)
		err = err ?: plan_maps(plan, live, part) ?: plan_variables(plan, live, part);
	if (lacks_btf_for_data(live, file))
		notes_add(
			&plan->notes, NOTE_NOT_COPIED,
			"no variable is copied from or to a program without BTF; build it with -g");
	file->like = plan;
	return err;
}

void like_plan_clear(struct like_plan *plan)
{
	vec_free(&plan->maps);
	free(plan->progs);
	notes_clear(&plan->notes);
}
