// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/program_object.h"

#include <errno.h>

#include "target/object/object.h"

#define REMEDY "give the very file that it was loaded from"

static int open_object(const char *path, struct program_object *object)
{
	int err = object_file_open(path, &object->file);

	if (err)
		return err;
	object_source_read(&object->file.image, &object->names, &object->source);
	if (!object->source.dwarf.is_present || !object->source.has_lines)
		return log_err(
			-ENODATA,
			"%s has no DWARF, so it names no inlined functions; build it with -g, and use it as it was before llvm-strip or bpftool gen object",
			object->file.path);
	return 0;
}

int program_objects_open(const struct args *args, struct program_objects *objects)
{
	int err = 0;

	objects->items = xcalloc(args->objects.count + 1, sizeof(*objects->items));
	vec_for(path, &args->objects)
		err = err ?: open_object(*path, &objects->items[objects->count++]);
	return err;
}

/* The tag does not depend on the maps, and the real ones can take gigabytes. */
static void shrink(struct bpf_map *map)
{
	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_RINGBUF:
		bpf_map__set_max_entries(map, getpagesize());
		break;
	case BPF_MAP_TYPE_PROG_ARRAY:
	case BPF_MAP_TYPE_ARRAY_OF_MAPS:
	case BPF_MAP_TYPE_HASH_OF_MAPS:
		/* The object may fill these. */
		break;
	default:
		if (!bpf_map__is_internal(map) && bpf_map__max_entries(map))
			bpf_map__set_max_entries(map, 1);
	}
}

/* Loaders put a program's functions in different orders, and each order has another tag. */
static bool have_one_order(const struct prog *a, const struct prog *b)
{
	const struct prog_func *latest = b->funcs.items;

	vec_for(func, &a->funcs) {
		vec_for(other, &b->funcs) {
			if (strcmp(func->name, other->name) != 0)
				continue;
			if (other < latest)
				return false;
			latest = other;
		}
	}
	return true;
}

/* Another build of the same lines shows only in the tag, which it takes a load to learn. */
static int check_tag(const struct object_file *file, struct prog_scan *scan,
		     const struct target *target)
{
	AUTO(targets_clear) struct targets targets = {};
	AUTO(object_clear)
	struct object copy = object_of(
		file, bpf_object__find_program_by_name(file->bpf, target->name), &targets);
	int err = object_parse(&copy);
	struct bpf_prog_info info;
	struct bpf_map *map;

	if (err)
		return err;
	bpf_object__for_each_map(map, copy.bpf) shrink(map);
	err = object_load_quietly(&copy) ?: prog_read_info(bpf_program__fd(copy.program), &info);
	if (!err && !strcmp(copy.target->tag, target->tag))
		return 0;
	if (!err && !prog_add_target(scan, info.id, &targets) &&
	    have_one_order(target_prog(target), target_prog(targets.items[1])))
		return log_err(-EINVAL,
			       "%s is another build of %s, with the tag %s and not %s; " REMEDY,
			       file->path, target->name, copy.target->tag, target->tag);
	log_warn(
		"%s has the lines of %s, but it takes the program's own loader to compare their code",
		file->path, target->name);
	return 0;
}

static int read_lines(const struct program_object *object, struct prog_scan *scan,
		      const struct target *target, struct prog_lines *lines)
{
	const char *lacking = prog_lines_read(scan, target, &object->source, lines);

	if (!lines->has_places)
		return log_err(
			-ENODATA,
			"%s was loaded without line information, so it cannot be matched with %s; leave 'object' out",
			target->name, object->file.path);
	if (lacking)
		return log_err(-EINVAL,
			       "%s is not the loaded program %s: the lines of %s differ; " REMEDY,
			       object->file.path, target->name, lacking);
	return check_tag(&object->file, scan, target);
}

/* Several objects may have a program of one name, as a build for IPv4 and one for IPv6 do. */
int program_objects_read_lines(const struct program_objects *objects, struct prog_scan *scan,
			       const struct target *target, struct prog_lines *lines)
{
	VEC(const struct program_object *) namesakes = {};
	int err = -ENOENT;

	vec_for(object, objects) {
		if (bpf_object__find_program_by_name(object->file.bpf, target->name))
			*vec_push(&namesakes) = object;
	}
	for (size_t i = 0; err && i < namesakes.count; i++) {
		enum log_level level = log_set_level(LOG_SILENT);

		if (i + 1 == namesakes.count)
			log_set_level(level);
		prog_lines_clear(lines);
		err = read_lines(namesakes.items[i], scan, target, lines);
		log_set_level(level);
	}
	vec_free(&namesakes);
	return err;
}

void program_objects_clear(struct program_objects *objects)
{
	vec_for(object, objects) {
		object_source_clear(&object->source);
		names_clear(&object->names);
		object_file_clear(&object->file);
	}
	free(objects->items);
}
