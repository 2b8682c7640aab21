// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/defaults.h"

#include "target/object/object_log.h"

/* 1 if the inner map has changed. Any other refusal is left for the real load to explain. */
static int try_inner(struct object_file *file, const struct object *like)
{
	AUTO(object_log_end) struct object_log log = {};
	AUTO(object_clear) struct object object = object_like(like);
	int err = object_parse(&object);

	if (err)
		return err;
	for_each_part(part, &object)
		object_log_verifier(&log, part->bpf);
	if (!object_load_quietly(&object))
		return 0;
	for (const struct object *part = &object; part->is_loaded; part = part->with)
		file = file->with;
	if (!map_sizes_fit_inner(&file->sizes, log.verifier))
		return 0;
	return map_sizes_create_inners(&file->sizes, file->path) ?: 1;
}

int defaults_settle(struct object_file *file, const struct object *object)
{
	struct target *target = object->target;
	const struct bpf_program *program =
		bpf_object__find_program_by_name(file->bpf, target->name);
	struct prog_type type;
	bool guesses_inner = false;
	int err = 0;

	for_each_part(part, file) {
		err = err ?: map_sizes_create_inners(&part->sizes, part->path);
		guesses_inner |= part->sizes.default_inner.type != 0;
	}
	if (!err && guesses_inner) {
		do
			err = try_inner(file, object);
		while (err > 0);
	}
	for_each_part(part, file)
		map_sizes_add_notes(&part->sizes, &target->notes);
	if (!file->type.name && !prog_type_of_section(program, &type))
		notes_add(
			&target->notes, NOTE_DEFAULT_TYPE,
			"its section names no type, so it is taken for %s; say which with 'type TYPE'",
			target->type);
	return err;
}
