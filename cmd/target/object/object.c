// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/object.h"

#include <bpf/bpf.h>
#include <errno.h>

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
	struct bpf_map *map;

	bpf_object__for_each_map(map, object->file->bpf)
	{
		if (bpf_map__type(map) == BPF_MAP_TYPE_PROG_ARRAY)
			return true;
	}
	vec_for(legacy, &object->file->legacy.maps) {
		if (legacy->def.type == BPF_MAP_TYPE_PROG_ARRAY)
			return true;
	}
	return false;
}

/*
 * The object's other programs may need what this kernel lacks, so only tail callees are loaded. A
 * struct_ops program gets its type from the map that it is a member of, as do the other members.
 */
static struct bpf_program *choose_contents(const struct object *object, struct bpf_object *bpf)
{
	struct bpf_program *wanted = bpf_object__find_program_by_name(bpf, object->target->name);
	enum bpf_prog_type type = bpf_program__type(wanted);
	bool with_alike = type == BPF_PROG_TYPE_STRUCT_OPS || object_has_tail_calls(object);
	struct bpf_program *program;
	struct bpf_map *map;
	__u32 key;

	bpf_object__for_each_program(program, bpf)
	{
		if (!bpf_program__type(program) &&
		    legacy_maps_find_slot(&object->file->legacy, program, &key) >= 0) {
			bpf_program__set_type(program, type);
			bpf_program__set_expected_attach_type(
				program, bpf_program__expected_attach_type(wanted));
		}
		bpf_program__set_autoload(
			program,
			program == wanted || (with_alike && bpf_program__type(program) == type));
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
	return wanted;
}

int object_parse(struct object *object)
{
	const struct object_file *file = object->file;
	int err = caps_require(NEED_BPF | NEED_PERFMON, "loading a program");

	for (size_t i = 0; !err && i < file->legacy.maps.count; i++) {
		int fd = map_def_create(&file->sizes.maps.items[i], file->path);

		if (fd < 0)
			return fd;
		*vec_push(&object->legacy_fds) = fd;
	}
	if (err)
		return err;
	object->bpf = object_file_parse(file, object->legacy_fds.items);
	if (!object->bpf)
		return log_err(-errno, "libbpf cannot read %s again: %m", file->path);
	object->program = choose_contents(object, object->bpf);
	return 0;
}

int object_load_quietly(struct object *object)
{
	int err = bpf_object__load(object->bpf);
	struct bpf_program *program;
	struct bpf_prog_info info;

	bpf_object__for_each_program(program, object->bpf)
	{
		__u32 key;
		int map = legacy_maps_find_slot(&object->file->legacy, program, &key);
		int fd = bpf_program__fd(program);

		if (!err && map >= 0 && fd >= 0)
			err = bpf_map_update_elem(object->legacy_fds.items[map], &key, &fd,
						  BPF_ANY);
	}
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
	object_log_verifier(&log, object->bpf);
	err = object_load_quietly(object);
	return err ? object_log_failure(&log, object->file->path, err) : 0;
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
			*vec_push(pins) = (struct pin){ name, bpf_map__fd(map), false };
	}
	for (size_t i = 0; i < object->legacy_fds.count; i++)
		*vec_push(pins) = (struct pin){ object->file->legacy.maps.items[i].name,
						object->legacy_fds.items[i], false };
	bpf_object__for_each_program(program, object->bpf)
	{
		if (bpf_program__fd(program) >= 0)
			*vec_push(pins) = (struct pin){ bpf_program__name(program),
							bpf_program__fd(program), true };
	}
}

void object_clear(struct object *object)
{
	bpf_object__close(object->bpf);
	vec_for(fd, &object->legacy_fds)
		close(*fd);
	vec_free(&object->legacy_fds);
	*object = (struct object){};
}
