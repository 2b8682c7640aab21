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
};

/* Reads FILE[:NAME] into a file that is zeroed but for `type`. `word` must outlive it. */
int object_file_open(const char *word, struct object_file *file);
/*
 * Parses it anew, with the settings made and with these descriptors for the legacy maps, or NULL.
 */
struct bpf_object *object_file_parse(const struct object_file *file, const int *legacy_fds);
/* Takes the program that was named, else the only one, else `otherwise`. */
int object_file_choose(const struct object_file *file, const char *otherwise,
		       const struct bpf_program **out);
/* Logs that `wanted`, or with NULL the lack of a name, selects no program, and fails. */
int object_file_reject(const struct object_file *file, const char *wanted);
void object_file_clear(struct object_file *file);

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
