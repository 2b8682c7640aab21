/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Says how much time the probes on user functions have taken from the target, and whose did. */
#pragma once

#include <stdio.h>

#include "result/snapshot.h"

struct func_cost {
	const char *name;
	double ns;
};

struct func_costs {
	struct func_cost *items;
	size_t count;
	size_t room;
};

/* Sorts them, and writes `lead` and the costliest. Without `always`, only if several have a cost.
 */
void slowdown_put_costliest(FILE *out, struct func_costs *costs, const char *lead, bool always);
/* Adds the note `slowdown`. `held_ns` is how long new processes have waited for their probes. */
void slowdown_note(struct snapshot *snapshot, double cost_ns, double held_ns,
		   struct func_costs *costs);
