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
};

struct prog_matches {
	struct prog_match *items;
	size_t count;
	size_t room;
};

/* By ascending id. With `demanding`, what is named and missing is an error, and so is no match. */
int prog_select(struct prog_survey *survey, const struct args *args, bool demanding,
		struct prog_matches *matches);
void prog_matches_clear(struct prog_matches *matches);
/* Whether it names what it selects, as a pattern or a type does not. */
bool prog_selector_is_exact(const struct prog_selector *selector);
