/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The arguments that a hook gives a program, as the kernel's BTF describes them. */
#pragma once

#include "target/prog/prog.h"

#define PROG_ARGS_RULE \
	"only a whole program on a raw or BTF tracepoint, a kernel function, an LSM hook or in struct_ops has arguments"

/*
 * Sets `arg_places` of the targets that have arguments, with places in the program's context. The
 * first call gives names their types, and fails, logged, for a name that no target has.
 */
int progs_place_args(struct target **targets, size_t count, struct arg_specs *specs);
