/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where a loaded program's JIT code calls the kernel, and on which map. Nothing is logged. */
#pragma once

#include "base/names.h"
#include "host/ksyms.h"
#include "target/prog/prog.h"

struct helper_call {
	__u64 next; /* the return address */
	const char *helper; /* the kernel's function, in the symbols */
	int map; /* its id, MAP_UNKNOWN or MAP_NONE */
	const char *map_name; /* these two are NULL without an id */
	const char *map_type;
};

struct call_sites {
	VEC(struct helper_call) calls; /* ascending */
	struct names names;
};

/* A lookup in an array has no site, since the verifier puts the code in its place. */
void call_sites_read(const struct prog *prog, const struct ksyms *ksyms, struct call_sites *sites);
/* `address` is the last byte of the call, as a sample's frame has it. NULL if that is none. */
const struct helper_call *call_sites_find(const struct call_sites *sites, __u64 address);
void call_sites_clear(struct call_sites *sites);
