/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where one metric of one program lies: by stack, by stage and by map. */
#pragma once

#include "diff/code_costs.h"
#include "result/calltree.h"

#define UNKNOWN_MAP "(unknown)"

struct breakdown {
	struct call_node stacks;
	double runs; /* that the stacks' values are for; 0 if nothing is known */
	double sample_cost; /* for one run; 0 where the figures are counted */
	struct code_costs code[CODE_KINDS];
};

static inline void breakdown_clear(struct breakdown *breakdown)
{
	call_clear(&breakdown->stacks);
	for (size_t i = 0; i < CODE_KINDS; i++)
		vec_free(&breakdown->code[i]);
	*breakdown = (struct breakdown){};
}
