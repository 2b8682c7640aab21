/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* by_callee and by_map, in the form in which two of them are compared. */
#pragma once

#include "diff/comparison.h"

/* A stage, a map or another helper. Its figures are for one run of the entry program. */
struct code_cost {
	const char *name; /* borrowed, as is `type` */
	const char *type; /* of a map, or NULL */
	double cost;
	double count; /* its runs or calls; NAN if unknown */
};

struct code_costs {
	struct code_cost *items; /* by name */
	size_t count;
	size_t room;
	bool known;
	bool has_exact_counts;
	double sample_cost; /* what one sample stands for; 0 if none do, or that is unknown */
};

/* Finds or adds it. It moves at the next call. */
struct code_cost *code_costs_get(struct code_costs *costs, const char *name, const char *type);
/* Lists in a judged row the entries that have clearly changed. `sides` are old and new. */
void code_costs_compare(struct comparison *row, enum code_kind kind,
			const struct code_costs *const sides[static 2]);
/* Half the width of the interval of a difference that rests on samples, which are Poisson. */
double sampling_half_width(double old, double old_sample_cost, double new, double new_sample_cost);
