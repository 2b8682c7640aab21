/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `func GLOB` to the functions of the running kernel and of its modules, by their BTF. */
#pragma once

#include "cli/args.h"
#include "target/target.h"

/* Each takes two programs and two links, and the kernel attaches them one at a time. */
#define KERNEL_MAX_FUNCS 500

/* A function of the kernel or of a module. */
extern const struct target_kind kernel_kind;

/* The `detail` of such a target. */
struct kernel_func {
	__u32 btf_id;
	__u32 btf_object; /* the id of the BTF that has it; 0 if that is unknown */
	bool in_module;
	char *prototype; /* as C would declare it; only where it is listed */
	/* In the context of an fexit program. */
	struct arg_place ret;
	struct arg_places places;
};

/*
 * Appends a target for each function, by name. When `listing`, those that cannot be probed get an
 * error. Otherwise they are left out with a warning, or refused where they were named exactly.
 */
int kernel_resolve(const struct args *args, bool listing, struct targets *targets);

static inline const struct kernel_func *kernel_func(const struct target *target)
{
	return target->detail;
}
