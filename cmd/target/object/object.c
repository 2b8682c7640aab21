// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/object.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>

#include "host/caps.h"
#include "target/object/object_log.h"
#include "target/prog/describe.h"

struct object object_of(const struct object_file *file, const struct bpf_program *program,
			struct targets *targets)
{
	struct target *target = targets_add(targets, &prog_kind, bpf_program__name(program));

	target->named = true;
	target->type = xstrdup(prog_type_name(bpf_program__type(program)));
	target->binary = xstrdup(file->path);
	return (struct object){ .file = file,
				.target = target,
				.runnable = runnable_of(program, &file->type) };
}

struct object object_like(const struct object *object)
{
	return (struct object){ .file = object->file,
				.target = object->target,
				.runnable = object->runnable };
}

bool object_has_tail_calls(const struct object *object)
{
	for_each_part(file, object->file) {
		vec_for(map, &file->sizes.maps) {
			if (map->def.type == BPF_MAP_TYPE_PROG_ARRAY)
				return true;
		}
	}
	return false;
}

/*
 * The object's other programs may need what this kernel lacks, so only tail callees are loaded. A
 * struct_ops program gets its type from the map that it is a member of, as do the other members.
 */
static void choose_contents(const struct object *object, const struct object *part)
{
	const struct bpf_program *wanted =
		bpf_object__find_program_by_name(object->file->bpf, object->target->name);
	struct bpf_object *bpf = part->bpf;
	enum bpf_prog_type type = bpf_program__type(wanted);
	bool with_alike = type == BPF_PROG_TYPE_STRUCT_OPS || object_has_tail_calls(object);
	struct bpf_program *program;
	struct bpf_map *map;
	__u32 key;

	bpf_object__for_each_program(program, bpf)
	{
		if (!bpf_program__type(program) &&
		    legacy_maps_find_slot(&part->file->legacy, program, &key) >= 0) {
			bpf_program__set_type(program, type);
			bpf_program__set_expected_attach_type(
				program, bpf_program__expected_attach_type(wanted));
		}
		bpf_program__set_autoload(
			program, program == object->program ||
					 (with_alike && bpf_program__type(program) == type));
		if (bpf_program__autoload(program) && object->runnable && object->runnable->runs_as)
			bpf_program__set_type(program, object->runnable->runs_as);
	}
	bpf_object__for_each_map(map, bpf)
	{
		/* With a path, libbpf would take the live map that is pinned there. */
		bpf_map__set_pin_path(map, NULL);
		if (bpf_map__type(map) == BPF_MAP_TYPE_STRUCT_OPS)
			bpf_map__set_autocreate(map, type == BPF_PROG_TYPE_STRUCT_OPS);
	}
}

int object_find_map(const struct object *object, const char *name)
{
	for_each_part(part, object) {
		const struct bpf_map *map =
			part->is_loaded ? bpf_object__find_map_by_name(part->bpf, name) : NULL;

		if (map)
			return bpf_map__fd(map);
		for (size_t i = 0; i < part->legacy_fds.count; i++) {
			if (!strcmp(part->file->legacy.maps.items[i].name, name))
				return part->legacy_fds.items[i];
		}
	}
	return -1;
}

/* The definition that holds for a map which several objects have. */
static const struct map_def *first_def(const struct object_file *first, const struct map_def *map)
{
	for_each_part(file, first) {
		const struct map_def *found = map_sizes_find(&file->sizes, map->name);

		if (found && map->is_shared)
			return found;
	}
	return map;
}

static int parse_part(struct object *object, struct object *part)
{
	const struct object_file *file = part->file;

	for (size_t i = 0; i < file->legacy.maps.count; i++) {
		const struct map_def *map = &file->sizes.maps.items[i];
		int fd = map->is_shared ? object_find_map(object, map->name) : -1;

		fd = fd < 0 ? map_def_create(first_def(object->file, map), file->path)
			    : fcntl(fd, F_DUPFD_CLOEXEC, 0);
		if (fd < 0)
			return fd;
		*vec_push(&part->legacy_fds) = fd;
	}
	part->bpf = object_file_parse(file, part->legacy_fds.items);
	if (!part->bpf)
		return log_err(-errno, "libbpf cannot read %s again: %m", file->path);
	if (part == object)
		object->program = bpf_object__find_program_by_name(part->bpf, object->target->name);
	choose_contents(object, part);
	if (file->with)
		part->with = xmemdup(&(struct object){ .file = file->with }, sizeof(*part));
	return 0;
}

int object_parse(struct object *object)
{
	int err = caps_require(NEED_BPF | NEED_PERFMON, "loading a program");

	for_each_part(part, object)
		err = err ?: parse_part(object, part);
	return err;
}

static int load_part(const struct object *object, struct object *part)
{
	struct bpf_program *program;
	struct bpf_map *map;
	int err = 0;

	bpf_object__for_each_map(map, part->bpf)
	{
		int fd = bpf_map__is_internal(map) ? -1
						   : object_find_map(object, bpf_map__name(map));

		if (!err && fd >= 0)
			err = bpf_map__reuse_fd(map, fd);
	}
	err = err ?: bpf_object__load(part->bpf);
	bpf_object__for_each_program(program, part->bpf)
	{
		__u32 key;
		int array = legacy_maps_find_slot(&part->file->legacy, program, &key);
		int fd = bpf_program__fd(program);

		if (!err && array >= 0 && fd >= 0)
			err = bpf_map_update_elem(part->legacy_fds.items[array], &key, &fd,
						  BPF_ANY);
	}
	part->is_loaded = !err;
	return err;
}

int object_load_quietly(struct object *object)
{
	struct bpf_prog_info info;
	int err = 0;

	for_each_part(part, object)
		err = err ?: load_part(object, part);
	/* Later instances may have counters in them. */
	if (!err && !*object->target->tag &&
	    !prog_read_info(bpf_program__fd(object->program), &info))
		prog_format_tag(&info, object->target->tag);
	return err;
}

int object_load(struct object *object)
{
	AUTO(object_log_end) struct object_log log = {};
	int err;

	object_log_begin(&log);
	for_each_part(part, object)
		object_log_verifier(&log, part->bpf);
	err = object_load_quietly(object);
	while (err && object->is_loaded)
		object = object->with;
	return err ? object_log_failure(&log, object->file->path, err) : 0;
}

static void add_map_pin(const struct object *part, const char *name, int fd, struct pins *pins)
{
	const struct map_def *map = map_sizes_find(&part->file->sizes, name);

	if (!map || !map->is_shared)
		*vec_push(pins) = (struct pin){ name, fd, false };
}

void object_list_pins(const struct object *object, struct pins *pins)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map(map, object->bpf)
	{
		const char *name = bpf_map__name(map);

		/* libbpf puts the object's name before that of a data section. */
		if (bpf_map__is_internal(map))
			name = strchr(name, '.') ?: name;
		if (bpf_map__autocreate(map))
			add_map_pin(object, name, bpf_map__fd(map), pins);
	}
	for (size_t i = 0; i < object->legacy_fds.count; i++)
		add_map_pin(object, object->file->legacy.maps.items[i].name,
			    object->legacy_fds.items[i], pins);
	bpf_object__for_each_program(program, object->bpf)
	{
		if (bpf_program__fd(program) >= 0)
			*vec_push(pins) = (struct pin){ bpf_program__name(program),
							bpf_program__fd(program), true };
	}
	if (object->with)
		object_list_pins(object->with, pins);
}

void object_clear(struct object *object)
{
	if (object->with)
		object_clear(object->with);
	free(object->with);
	bpf_object__close(object->bpf);
	vec_for(fd, &object->legacy_fds)
		close(*fd);
	vec_free(&object->legacy_fds);
	*object = (struct object){};
}
