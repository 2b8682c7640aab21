// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/verifier.h"

#include <ctype.h>
#include <errno.h>

#include "target/object/object_log.h"
#include "target/prog/describe.h"

#define LOG_BYTES (1U << 20)

static const char *text_after(const char *log, const char *words)
{
	const char *found = strstr(log, words);

	return found && isdigit((unsigned char)found[strlen(words)]) ? found + strlen(words) : NULL;
}

/* Linux 7.3 has a line "subprog N ... stack 8" for each function, and earlier ones "stack depth
 * 8+32". */
static void read_stacks(const char *log, struct verified_prog *prog)
{
	const char *depth = text_after(log, "stack depth ");

	for (char *end; depth; depth = *end == '+' ? end + 1 : NULL)
		*vec_push(&prog->stack_bytes) = strtoul(depth, &end, 10);
	while ((log = text_after(log, "\nsubprog ")) && (depth = text_after(log, " stack ")))
		*vec_push(&prog->stack_bytes) = strtoul(depth, NULL, 10);
}

static int add_program(const struct object_file *file, const struct bpf_program *program,
		       const struct notes *notes, struct verified *verified)
{
	size_t size;
	const char *log = bpf_program__log_buf(program, &size);
	const char *processed = text_after(log, "\nprocessed ");
	struct verified_prog prog = { .file = file };
	struct bpf_prog_info info;

	read_stacks(log, &prog);
	if (!processed || !prog.stack_bytes.count ||
	    prog_read_info(bpf_program__fd(program), &info)) {
		vec_free(&prog.stack_bytes);
		return log_err(-ENODATA, "this kernel's verifier gives no statistics for %s",
			       bpf_program__name(program));
	}
	prog.name = xstrdup(bpf_program__name(program));
	prog_format_tag(&info, prog.tag);
	notes_merge(&prog.notes, notes);
	prog.instructions = strtoull(processed, NULL, 10);
	prog.code_bytes = info.xlated_prog_len;
	*vec_push(verified) = prog;
	return 0;
}

static int parse(struct object *object, const struct verified *verified, bool runs)
{
	int err;

	/* So that it is verified as its own type, and not as the one that it runs as. */
	object->runnable = NULL;
	err = object_parse(object);
	vec_for(name, &verified->rejected) {
		if (!err && !runs && strcmp(*name, object->target->name) != 0)
			bpf_program__set_autoload(
				bpf_object__find_program_by_name(object->bpf, *name), false);
	}
	return err;
}

/* Where the kernel refuses another program that no run needs, the next try leaves that out. */
static int load(struct object *object, struct verified *verified, bool runs)
{
	AUTO(object_log_end) struct object_log log = {};
	const char *name;
	int err;

	object_log_begin(&log);
	err = object_load_quietly(object);
	name = object_log_rejected();
	/* libbpf loads a struct_ops program for its map, even when it is told not to. */
	vec_for(known, &verified->rejected)
		name = name && !strcmp(*known, name) ? NULL : name;
	if (err && !runs && name && strcmp(name, object->target->name) != 0 &&
	    bpf_object__find_program_by_name(object->bpf, name))
		*vec_push(&verified->rejected) = xstrdup(name);
	return err;
}

struct logs {
	char **items;
	size_t count;
	size_t room;
};

static void keep_logs(const struct object *part, struct logs *logs)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, part->bpf)
	{
		if (!bpf_program__autoload(program))
			continue;
		*vec_push(logs) = xcalloc(LOG_BYTES, 1);
		bpf_program__set_log_buf(program, logs->items[logs->count - 1], LOG_BYTES);
		bpf_program__set_log_level(program, LOG_LEVEL_STATISTICS);
	}
}

static int add_programs(const struct object *part, struct verified *verified)
{
	AUTO(notes_clear) struct notes notes = {};
	struct bpf_program *program;
	int err = 0;

	settings_note_zeros(&part->file->settings, part->bpf, &notes);
	bpf_object__for_each_program(program, part->bpf)
	{
		if (!err && bpf_program__fd(program) >= 0)
			err = add_program(part->file, program, &notes, verified);
	}
	return err;
}

static int load_and_add(const struct object *like, struct verified *verified, bool runs)
{
	AUTO(object_clear) struct object object = object_like(like);
	AUTO(object_clear) struct object again = object_like(like);
	size_t rejected = verified->rejected.count;
	struct logs logs = {};
	int err = parse(&object, verified, runs);

	if (err)
		return err;
	for_each_part(part, &object)
		keep_logs(part, &logs);
	err = load(&object, verified, runs);
	/* Only the ordinary log says why. */
	if (err && verified->rejected.count == rejected)
		err = parse(&again, verified, runs) ?: object_load(&again) ?: log_err(err, "cannot load %s with the verifier's statistics: %s", like->file->path, strerror(-err));
	for_each_part(part, &object)
		err = err ?: add_programs(part, verified);
	vec_for(log, &logs)
		free(*log);
	vec_free(&logs);
	return err;
}

int verified_read(const struct object *like, struct verified *verified, bool runs)
{
	struct target *target = like->target;
	const struct verified_prog *prog = verified_find(verified, like->file, target->name);
	size_t rejected;
	int err = 0;

	if (!prog) {
		do {
			rejected = verified->rejected.count;
			err = load_and_add(like, verified, runs);
		} while (verified->rejected.count > rejected);
		prog = verified_find(verified, like->file, target->name);
	}
	if (err || !prog)
		return err
			       ?: log_err(-ENOENT, "libbpf did not load %s; --debug shows more",
					  target->name);
	memcpy(target->tag, prog->tag, sizeof(target->tag));
	notes_merge(&target->notes, &prog->notes);
	return 0;
}

const struct verified_prog *verified_find(const struct verified *verified,
					  const struct object_file *file, const char *name)
{
	vec_for(prog, verified) {
		if (prog->file == file && !strcmp(prog->name, name))
			return prog;
	}
	return NULL;
}

void verified_clear(struct verified *verified)
{
	vec_for(prog, verified) {
		free(prog->name);
		notes_clear(&prog->notes);
		vec_free(&prog->stack_bytes);
	}
	vec_for(name, &verified->rejected)
		free(*name);
	vec_free(&verified->rejected);
	vec_free(verified);
}
