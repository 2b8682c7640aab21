/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* PROG selectors to program ids. */
#pragma once

#include "target/prog/prog.h"

/* The names of the programs that profiling itself loads start so, and patterns pass them over. */
#define PROG_OWN_PREFIX "bpfprof__"

struct prog_match {
	__u32 id;
	bool named; /* by id, tag, pin or a name without wildcards */
	const char *pin;
	__u64 loaded_ns; /* CLOCK_BOOTTIME */
};

struct prog_matches {
	struct prog_match *items;
	size_t count;
	size_t room;
};

/* What is an error if it is missing. */
enum demand {
	DEMAND_NOTHING,
	DEMAND_PLACES, /* an interface, a pin or a process */
	DEMAND_MATCHES, /* those, a program that is named, and any match at all */
};

/* By ascending id. */
int prog_select(struct prog_scan *scan, const struct args *args, enum demand demand,
		struct prog_matches *matches);
void prog_matches_clear(struct prog_matches *matches);
/* Whether it names what it selects, as a pattern or a type does not. */
bool prog_selector_is_exact(const struct prog_selector *selector);
