/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The own cost of each function or line, added up from a tree of stacks. */
#pragma once

#include "cli/args.h"
#include "result/calltree.h"

struct place_cost {
	const struct source_line *line; /* of a function's entry, only its `function` counts */
	struct sample_sum sum; /* for all runs */
};

struct place_costs {
	struct place_cost *items;
	size_t count;
	size_t room;
	bool asked;
	__u64 runs; /* 0 if nothing was counted */
};

/* The largest difference from the old side comes first, and so without one, the largest cost. */
void places_sum_up(const struct call_node *root, enum place_kind kind, struct place_costs *costs);
