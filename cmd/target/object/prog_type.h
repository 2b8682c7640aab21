/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The type of a program whose section libbpf does not know, and `type TYPE`. */
#pragma once

#include <bpf/libbpf.h>

/* From Linux 6.4. */
#define PROG_TYPE_NETFILTER ((enum bpf_prog_type)32)

struct prog_type {
	const char *name;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
};

/* The usual values of `type`. It ends with one that has no name. */
extern const struct prog_type prog_type_choices[];

/* Takes those, the names of sections, and the names in `prog list`. It borrows `word`. */
int prog_type_parse(const char *word, struct prog_type *type);
/* False if the section names no type. */
bool prog_type_of_section(const struct bpf_program *program, struct prog_type *type);
/* By the context that its function takes. `btf` may be NULL. All zeroes if that does not tell. */
struct prog_type prog_type_guess(const struct bpf_program *program, const struct btf *btf);
