/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where to probe one function. */
#pragma once

#include "target/code/extents.h"

struct planner {
	struct image *image;
	struct extents *extents;
	bool exits;
	unsigned int walks;
};

/* Gives the target an empty plan. */
struct func_plan *plan_new(struct binary *binary, struct target *target);
/* Call it for every function that is to be planned, before planning the first. */
void plan_select(struct planner *planner, __u64 address);
/* Gives the target its plan, with notes or an error. `address` is in executable code. */
void plan_function(struct planner *planner, __u64 address, bool goroutine, struct target *target);
