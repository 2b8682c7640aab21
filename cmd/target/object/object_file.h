/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A BPF object file, and the choice of programs in it. */
#pragma once

#include "target/object/globals.h"
#include "target/object/map_sizes.h"
#include "target/object/prog_type.h"

#define OBJECT_MAX_BYTES (256U << 20)

struct object_file {
	char *path;
	const char *name; /* the name or pattern that followed the colon, or NULL */
	struct bytes image;
	struct legacy_maps legacy;
	struct settings settings;
	struct map_sizes sizes;
	struct prog_type type; /* from `type`, or all zeroes */
	const unsigned char *host_address; /* that its packets are for, or NULL */
	struct bpf_object *bpf; /* to look at; it is never loaded */
	struct object_file *with; /* the next further object, which this one owns */
	size_t index; /* in that list; 0 for the file that has the entry program */
	struct like_plan *like; /* what a load gets from a live program, or NULL */
};

/* `part` is a file or an instance, and then each of its further objects. */
#define for_each_part(part, first) for (__auto_type part = (first); part; part = part->with)

/* Reads FILE[:NAME] into a file that is zeroed but for `type`. `word` must outlive it. */
int object_file_open(const char *word, struct object_file *file);
/* Reads a further object, whose maps are those of the earlier ones that have the same names. */
int object_file_add(struct object_file *first, const char *path);
/*
 * Parses it anew, with the settings made and with these descriptors for the legacy maps, or NULL.
 */
struct bpf_object *object_file_parse(const struct object_file *file, const int *legacy_fds);
/* runnable_check_kfuncs() for it and its further objects. */
int object_file_check_kfuncs(const struct object_file *file);
/* Takes the program that was named, else the only one, else `otherwise`. */
int object_file_choose(const struct object_file *file, const char *otherwise,
		       const struct bpf_program **out);
/* Logs that `wanted`, or with NULL the lack of a name, selects no program, and fails. */
int object_file_reject(const struct object_file *file, const char *wanted);
void object_file_clear(struct object_file *file);

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
