// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/object.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <errno.h>

#include "base/text.h"
#include "host/caps.h"
#include "bench/object_log.h"
#include "target/prog/prog.h"

#define RUNNABLE_TYPES \
	"xdp, tc, socket, cgroup_skb, lwt, flow_dissector, sk_lookup, netfilter, raw_tp and syscall"

static int check_header(const struct object *object)
{
	const char *name = input_name(object->path);
	Elf64_Ehdr header;

	if (object->image.size < SELFMAG || memcmp(object->image.data, ELFMAG, SELFMAG) != 0)
		return log_err(
			-ENOEXEC,
			"%s is not an ELF object; give what clang -O2 -g -target bpf -c makes",
			name);
	if (object->image.size >= sizeof(header)) {
		memcpy(&header, object->image.data, sizeof(header));
		if (header.e_machine != EM_BPF)
			return log_err(
				-ENOEXEC,
				"%s is not little-endian BPF code; compile it with clang -target bpf",
				name);
		if (header.e_shoff <= object->image.size &&
		    (size_t)header.e_shnum * header.e_shentsize <=
			    object->image.size - header.e_shoff)
			return 0;
	}
	return log_err(-ENOEXEC, "%s is cut short after %zu bytes; build or copy it again", name,
		       object->image.size);
}

static struct bpf_object *parse(const struct object *object)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "bench");
	struct bpf_object *bpf =
		bpf_object__open_mem(object->image.data, object->image.size, &options);
	struct bpf_program *program;

	if (!bpf)
		return NULL;
	bpf_object__for_each_program(program, bpf) runnable_guess_type(program);
	return bpf;
}

int object_open(const char *word, struct object *object)
{
	const char *colon = access(word, F_OK) ? strrchr(word, ':') : NULL;
	AUTO(object_log_end) struct object_log log = {};
	int err;

	if (colon && strchr(colon, '/'))
		colon = NULL;
	object->path = xcheck(strndup(word, colon ? (size_t)(colon - word) : strlen(word)));
	object->name = colon && colon[1] ? colon + 1 : NULL;
	err = input_read(object->path, OBJECT_MAX_BYTES, &object->image) ?: check_header(object);
	if (err)
		return err;
	object_log_begin(&log);
	object->bpf = parse(object);
	if (!object->bpf)
		return log_err(-ENOEXEC, "libbpf cannot read %s: %s; --debug shows more",
			       object->path, object_log_reason(errno));
	return 0;
}

/* The only program, or the only one that can be run. */
static struct bpf_program *sole_program(const struct bpf_object *bpf)
{
	struct bpf_program *runnable = NULL;
	struct bpf_program *program;
	size_t runnables = 0;
	size_t count = 0;

	bpf_object__for_each_program(program, bpf)
	{
		count++;
		if (runnable_of(program)) {
			runnable = program;
			runnables++;
		}
	}
	if (runnables)
		return runnables == 1 ? runnable : NULL;
	return count ? bpf_object__next_program(bpf, NULL) : NULL;
}

static int reject_choice(const struct object *object)
{
	struct text_hint hint = { .word = object->name ?: "" };
	AUTO_FREE char *names = NULL;
	struct bpf_program *program;

	bpf_object__for_each_program(program, object->bpf)
	{
		AUTO_FREE char *earlier = names;

		names = xasprintf("%s%s%s", earlier ?: "", earlier ? ", " : "",
				  bpf_program__name(program));
		text_hint_offer(&hint, bpf_program__name(program));
	}
	if (!names)
		return log_err(
			-ENOENT,
			"%s holds no program; put its function in a section, as with SEC(\"xdp\")",
			object->path);
	if (!object->name)
		return log_err(-EUSAGE, "%s holds several programs; write %s:NAME, with one of %s",
			       object->path, object->path, names);
	return log_err(-ENOENT, "%s has no program '%s'; %s %s%s", object->path, object->name,
		       hint.best ? "did you mean" : "it has", hint.best ?: names,
		       hint.best ? "?" : "");
}

int object_select(struct object *object, const char *otherwise, struct targets *targets)
{
	struct bpf_program *program = object->name ? NULL : sole_program(object->bpf);
	const char *name = object->name ?: otherwise;

	if (!program && name)
		program = bpf_object__find_program_by_name(object->bpf, name);
	if (!program)
		return reject_choice(object);
	object->program = program;
	object->runnable = runnable_of(program);
	if (!bpf_program__type(program))
		return log_err(
			-EOPNOTSUPP,
			"the section '%s' of %s in %s names no program type; use one such as SEC(\"xdp\") or SEC(\"tc\")",
			bpf_program__section_name(program), bpf_program__name(program),
			object->path);
	if (!object->runnable)
		return log_err(
			-EOPNOTSUPP,
			"the kernel cannot test-run %s in %s (section '%s'), only " RUNNABLE_TYPES
			" programs; load it and use 'prog profile'",
			bpf_program__name(program), object->path,
			bpf_program__section_name(program));
	object->target = targets_add(targets, TARGET_PROG, bpf_program__name(program));
	object->target->named = true;
	object->target->type = xstrdup(prog_type_name(bpf_program__type(program)));
	object->target->binary = xstrdup(object->path);
	return 0;
}

static bool has_program_array(const struct bpf_object *bpf)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf)
	{
		if (bpf_map__type(map) == BPF_MAP_TYPE_PROG_ARRAY)
			return true;
	}
	return false;
}

/* The object's other programs may need what this kernel lacks, so only tail callees are loaded. */
static void choose_contents(struct bpf_object *bpf, const struct bpf_program *wanted)
{
	bool tail_calls = has_program_array(bpf);
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_program(program, bpf)
	{
		bool alike = bpf_program__type(program) == bpf_program__type(wanted);

		bpf_program__set_autoload(program, program == wanted || (tail_calls && alike));
	}
	bpf_object__for_each_map(map, bpf)
	{
		/* With a path, libbpf would take the live map that is pinned there. */
		bpf_map__set_pin_path(map, NULL);
		if (bpf_map__type(map) == BPF_MAP_TYPE_STRUCT_OPS)
			bpf_map__set_autocreate(map, false);
	}
}

int object_load(struct object *object)
{
	AUTO(object_log_end) struct object_log log = {};
	int err = runnable_check_kfuncs(object->bpf, object->path)
			  ?: caps_require(NEED_BPF | NEED_PERFMON, "loading a program");
	struct bpf_prog_info info;

	if (err)
		return err;
	choose_contents(object->bpf, object->program);
	object_log_begin(&log);
	object_log_verifier(&log, object->bpf);
	err = bpf_object__load(object->bpf);
	if (err)
		return object_log_failure(&log, object->path, err);
	if (!prog_read_info(bpf_program__fd(object->program), &info)) {
		for (size_t i = 0; i < BPF_TAG_SIZE; i++)
			snprintf(object->target->tag + 2 * i, 3, "%02x", info.tag[i]);
	}
	return runnable_check_helpers(object->bpf, object->path, &object->target->notes);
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
	bpf_object__for_each_program(program, object->bpf)
	{
		if (bpf_program__fd(program) >= 0)
			*vec_push(pins) = (struct pin){ bpf_program__name(program),
							bpf_program__fd(program), true };
	}
}

int object_load_copy(const struct object *object, struct bpf_object **out)
{
	AUTO(bpf_object__closep) struct bpf_object *copy = NULL;
	struct bpf_map *original = NULL;
	struct bpf_program *program;
	struct bpf_map *map;
	int err = 0;

	/* libbpf would fill the array again, and undo what `setup` put there. */
	if (has_program_array(object->bpf))
		return -EOPNOTSUPP;
	copy = parse(object);
	if (!copy)
		return -ENOMEM;
	program = bpf_object__find_program_by_name(copy, object->target->name);
	choose_contents(copy, program);
	bpf_object__for_each_map(map, copy)
	{
		original = bpf_object__next_map(object->bpf, original);
		if (!err && bpf_map__autocreate(original))
			err = bpf_map__reuse_fd(map, bpf_map__fd(original));
	}
	err = err ?: bpf_object__load(copy);
	if (err)
		return err;
	*out = take_ptr(copy);
	return bpf_program__fd(program);
}

void object_clear(struct object *object)
{
	bpf_object__close(object->bpf);
	bytes_clear(&object->image);
	free(object->path);
	*object = (struct object){};
}
