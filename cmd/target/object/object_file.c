// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/object_file.h"

#include <elf.h>
#include <errno.h>

#include "base/text.h"
#include "target/object/object_log.h"
#include "target/object/runnable.h"

static int check_header(const struct object_file *file)
{
	const char *name = input_name(file->path);
	Elf64_Ehdr header;

	if (file->image.size < SELFMAG || memcmp(file->image.data, ELFMAG, SELFMAG) != 0)
		return log_err(
			-ENOEXEC,
			"%s is not an ELF object; give what clang -O2 -g -target bpf -c makes",
			name);
	if (file->image.size >= sizeof(header)) {
		memcpy(&header, file->image.data, sizeof(header));
		if (header.e_machine != EM_BPF)
			return log_err(
				-ENOEXEC,
				"%s is not little-endian BPF code; compile it with clang -target bpf",
				name);
		if (header.e_shoff <= file->image.size &&
		    (size_t)header.e_shnum * header.e_shentsize <=
			    file->image.size - header.e_shoff)
			return 0;
	}
	return log_err(-ENOEXEC, "%s is cut short after %zu bytes; build or copy it again", name,
		       file->image.size);
}

static void give_type(const struct object_file *file, const struct btf *btf,
		      struct bpf_program *program)
{
	struct prog_type type;
	__u32 key;

	/* A program in a slot of iproute2's gets the type of the one that calls it. */
	if (bpf_program__type(program) || legacy_maps_find_slot(&file->legacy, program, &key) >= 0)
		return;
	if (!prog_type_of_section(program, &type))
		type = file->type.name ? file->type : prog_type_guess(program, btf);
	bpf_program__set_type(program, type.type);
	bpf_program__set_expected_attach_type(program, type.attach_type);
}

struct bpf_object *object_file_parse(const struct object_file *file, const int *legacy_fds)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "bench");
	struct bpf_program *program;
	struct bpf_object *bpf;

	if (legacy_fds)
		legacy_maps_link(&file->legacy, legacy_fds, file->image.data);
	bpf = bpf_object__open_mem(file->image.data, file->image.size, &options);
	if (!bpf)
		return NULL;
	bpf_object__for_each_program(program, bpf) give_type(file, bpf_object__btf(bpf), program);
	map_sizes_apply(&file->sizes, bpf);
	settings_apply(&file->settings, bpf);
	return bpf;
}

int object_file_open(const char *word, struct object_file *file)
{
	const char *colon = access(word, F_OK) ? strrchr(word, ':') : NULL;
	AUTO(object_log_end) struct object_log log = {};
	int err;

	if (colon && strchr(colon, '/'))
		colon = NULL;
	file->path = xcheck(strndup(word, colon ? (size_t)(colon - word) : strlen(word)));
	file->name = colon && colon[1] ? colon + 1 : NULL;
	err = input_read(file->path, OBJECT_MAX_BYTES, &file->image) ?: check_header(file);
	err = err ?: legacy_maps_extract(&file->image, file->path, &file->legacy);
	if (err)
		return err;
	object_log_begin(&log);
	file->bpf = object_file_parse(file, NULL);
	if (!file->bpf)
		return log_err(-ENOEXEC, "libbpf cannot read %s: %s; --debug shows more",
			       file->path, object_log_reason(errno));
	map_sizes_read(&file->sizes, file->bpf, &file->legacy);
	return 0;
}

int object_file_add(struct object_file *first, const char *path)
{
	struct object_file *last = first;
	struct object_file *added;
	int err;

	while (last->with)
		last = last->with;
	added = last->with = xcalloc(1, sizeof(*added));
	added->type = first->type;
	added->index = last->index + 1;
	err = object_file_open(path, added);
	if (!err && added->name)
		return log_err(-EUSAGE, "'with' takes a whole file; leave out ':%s'", added->name);
	for (struct object_file *file = first; !err && file != added; file = file->with)
		err = map_sizes_share(&file->sizes, file->path, &added->sizes, added->path);
	return err;
}

/* 0 if it cannot be run. A type from `type` ranks above a section's, and that above a guess. */
static int rank_of(const struct object_file *file, const struct bpf_program *program)
{
	struct prog_type type;

	if (!runnable_of(program, &file->type))
		return 0;
	return file->type.type == bpf_program__type(program)
		       ? 3
		       : 1 + prog_type_of_section(program, &type);
}

/* The only one of the highest rank, or the first if none can be run. */
static struct bpf_program *sole_program(const struct object_file *file)
{
	struct bpf_program *best = bpf_object__next_program(file->bpf, NULL);
	struct bpf_program *program;
	int highest = 0;

	bpf_object__for_each_program(program, file->bpf)
	{
		int rank = rank_of(file, program);

		if (rank && rank >= highest) {
			best = rank > highest ? program : NULL;
			highest = rank;
		}
	}
	return best;
}

int object_file_reject(const struct object_file *file, const char *wanted)
{
	struct text_hint hint = { .word = wanted ?: "" };
	AUTO_FREE char *names = NULL;
	struct bpf_program *program;

	bpf_object__for_each_program(program, file->bpf)
	{
		text_append(&names, ", ", bpf_program__name(program));
		text_hint_offer(&hint, bpf_program__name(program));
	}
	if (!names)
		return log_err(
			-ENOENT,
			"%s holds no program; put its function in a section, as with SEC(\"xdp\")",
			file->path);
	if (!wanted)
		return log_err(-EUSAGE,
			       "%s holds several programs; write '%s:*', or %s:NAME with one of %s",
			       file->path, file->path, file->path, names);
	return log_err(-ENOENT, "%s has no program '%s'; %s %s%s", file->path, wanted,
		       hint.best ? "did you mean" : "it has", hint.best ?: names,
		       hint.best ? "?" : "");
}

int object_file_choose(const struct object_file *file, const char *otherwise,
		       const struct bpf_program **out)
{
	const char *name = file->name ?: otherwise;

	*out = file->name ? NULL : sole_program(file);
	if (!*out && name)
		*out = bpf_object__find_program_by_name(file->bpf, name);
	if (!*out)
		return object_file_reject(file, file->name);
	if (!bpf_program__type(*out))
		return log_err(
			-EOPNOTSUPP,
			"the section '%s' of %s in %s names no program type; give one, as in 'type tc'",
			bpf_program__section_name(*out), bpf_program__name(*out), file->path);
	return 0;
}

int object_file_check_kfuncs(const struct object_file *file)
{
	int err = 0;

	for_each_part(part, file)
		err = err ?: runnable_check_kfuncs(part->bpf, part->path);
	return err;
}

void object_file_clear(struct object_file *file)
{
	if (file->with)
		object_file_clear(file->with);
	free(file->with);
	bpf_object__close(file->bpf);
	settings_clear(&file->settings);
	map_sizes_clear(&file->sizes);
	legacy_maps_clear(&file->legacy);
	bytes_clear(&file->image);
	free(file->path);
	*file = (struct object_file){};
}
