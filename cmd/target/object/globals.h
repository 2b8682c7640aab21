/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `set NAME=VALUE`: the first values of an object's global variables, typed by its BTF. */
#pragma once

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "base/note.h"

/* `type` is in the object's BTF, and `place` in the section. */
struct variable {
	const char *name;
	const char *section;
	struct bpf_map *map;
	struct btf_var_secinfo place;
	__u32 type;
};

struct variables {
	struct variable *items;
	size_t count;
	size_t room;
};

/* Bits to put into a section of data. */
struct setting {
	char *section;
	__u32 variable; /* its offset there, in bytes */
	size_t first_bit;
	size_t bits;
	unsigned char *value;
};

struct settings {
	struct setting *items;
	size_t count;
	size_t room;
};

struct variables variables_of(const struct bpf_object *bpf);
void variables_clear(struct variables *variables);
const unsigned char *variable_initial_value(const struct variable *variable);

/* Gives a variable a copy of all its bytes. */
void settings_put(struct settings *settings, const struct variable *variable, const void *bytes);
/* -ENOENT, in silence, if the object has no such variable. Other errors are logged. */
int settings_add(struct settings *settings, const struct bpf_object *bpf, const char *path,
		 const char *assignment);
/* Logs that the object has no such variable, and which it has. */
int settings_reject(const struct bpf_object *bpf, const char *path, const char *assignment);
/* To another parse of the same object, before it is loaded. */
void settings_apply(const struct settings *settings, struct bpf_object *bpf);
/* Names the `const volatile` variables that a loaded program reads, that are 0 and were not set. */
void settings_note_zeros(const struct settings *settings, const struct bpf_object *loaded,
			 struct notes *notes);
void settings_clear(struct settings *settings);
