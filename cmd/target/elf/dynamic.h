/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a file tells the dynamic loader. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "base/vec.h"

/* The strings belong to the Elf, and may be NULL. */
struct dynamic {
	VEC(const char *) needed;
	const char *soname;
	const char *rpath;
	const char *runpath;
	bool has_interpreter;
	bool is_pie;
	bool patches_code;
};

/* What is missing or damaged is left out. */
void dynamic_read(Elf *elf, struct dynamic *dynamic);
void dynamic_clear(struct dynamic *dynamic);
