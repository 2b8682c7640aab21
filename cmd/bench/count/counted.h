/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A program and its tail callees, with counters in them. */
#pragma once

#include "bench/count/rewrite.h"
#include "bench/verifier.h"
#include "perf/metric.h"

struct counted_prog {
	const struct bpf_program *plain;
	const struct object *part; /* the object that has it */
	struct flow flow;
	struct placement placement;
	int map_fd;
	__u64 *cells; /* the map's value; see rewrite.h */
	__u64 *counts; /* of the latest run; see placement_derive() */
	__u64 *totals; /* by block */
	__u64 runs; /* in the totals */
	const char **func_names; /* by function; NULL where the object has no BTF */
};

struct counted {
	const struct object *plain;
	VEC(struct counted_prog) progs;
	/* For the load in progress. */
	struct rewrite_part part;
	size_t rewritten;
	bool jump_too_far;
	void *func_info;
};

/* `plain` is loaded, and must outlive `counted`. */
int counted_plan(struct counted *counted, const struct object *plain,
		 const struct verified *verified);
/* Loads an instance from object_like(), with one part of the counters. */
int counted_load(struct counted *counted, struct rewrite_part part, struct object *object);
/* Fails if a program array has got a program without counters. */
int counted_check_callees(const struct object *object);
/* Takes the counts of the run that has just ended. They go into the totals if they are `kept`. */
void counted_take(struct counted *counted, bool kept, __u64 costs[static COUNTED_METRICS]);
void counted_forget(struct counted *counted);
/* Whether the runs in the totals have read the clock, drawn a random number or set a timer. */
bool counted_met_chance(const struct counted *counted);
void counted_clear(struct counted *counted);
