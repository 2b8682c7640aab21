/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds functions whose BTF is that of another function with the same name. pahole before 1.26
 * takes the first that it meets, even one that is always inlined and so has no symbol. fexit passes
 * on only the arguments that BTF knows of, and such a function would get rubbish for the rest.
 */
#pragma once

#include <bpf/btf.h>

#include "host/ksyms.h"

struct func_origin {
	const char *name;
	__u32 file; /* its source file, numbered in the order of linking, as far as BTF shows it */
};

/* Empty where the order of BTF tells nothing. */
struct origins_by_name {
	struct func_origin *items;
	size_t count;
	size_t room;
};

void origins_read(const struct btf *btf, struct origins_by_name *origins);
/* Whether the symbol's code lies among that of other files than its BTF does. */
bool origins_doubt(const struct origins_by_name *origins, const struct ksyms *ksyms,
		   const struct ksym *symbol);
void origins_clear(struct origins_by_name *origins);
