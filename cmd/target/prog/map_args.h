/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which map each call of a helper is given, from the instructions alone. */
#pragma once

#include "target/prog/flow.h"

/* A map is known by the `imm` of the load of its address: a descriptor, or the kernel's id. */
enum {
	MAP_UNKNOWN = -1, /* it comes from memory, as an inner map does, or differs between paths */
	MAP_NONE = -2, /* the helper takes none */
};

/* The maps in r1 and r2 at one call. No helper takes its map in a later register. */
struct map_args {
	int maps[2];
};

/* One for each slot, valid where insn_calls_kernel(). The caller frees it. */
struct map_args *map_args_find(const struct flow *flow);
/* The map of a call. `helper` is from helper_name(), or names the kernel's function. */
int map_args_choose(const struct map_args *args, const char *helper);
/* Such as "bpf_map_lookup_elem"; NULL for a number that this build does not know. */
const char *helper_name(__u32 number);
