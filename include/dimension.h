/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The ways in which a target's runs can be broken down. Both sides compile this file. */
#pragma once

#include <stdbool.h>

enum dimension {
#define DIMENSION(id, ...) id,
#include "dimension_table.h"
	DIMENSION_COUNT,
};

enum dimension_targets {
	OF_PROGRAMS = 1,
	OF_CALLS = 2, /* of user and kernel functions */
	OF_ANY = OF_PROGRAMS | OF_CALLS,
};

/* Bit i: such targets have dimension i. */
enum {
#define DIMENSION(id, word, help, of, ...) | !!((of)&OF_PROGRAMS) << (id)
	DIMENSIONS_OF_PROGRAMS = 0
#include "dimension_table.h"
		,
#define DIMENSION(id, word, help, of, ...) | !!((of)&OF_CALLS) << (id)
	DIMENSIONS_OF_CALLS = 0
#include "dimension_table.h"
};

/* The key of the runs whose own keys found no room, or could not be told. */
#define SLICE_OTHER (-0x7fffffffffffffffLL - 1)
/* The key of the runs in a softirq or an interrupt, which belong to no task. */
#define SLICE_SOFTIRQ (SLICE_OTHER + 1)
/* The key of the calls whose argument or caller could not be read. */
#define SLICE_UNKNOWN (SLICE_OTHER + 2)

/* How the methods keep a dimension. */
struct dimension_rule {
	unsigned int keys; /* how many entries a row has; 0 for as many as there are CPUs */
	bool at_exit; /* the key is known only when the run ends */
	bool no_other; /* any number can be a key, so a run that finds no room is left out */
	bool of_task; /* it describes the running task, so a run in an interrupt has no key */
	bool of_code; /* it divides the cost within a run, so no probe keeps it */
	bool is_described; /* the probes may send a struct key_detail for each new key */
};

#define RULE_MEMBERS(...) __VA_ARGS__

static inline __attribute__((always_inline)) struct dimension_rule dimension_rule(enum dimension by)
{
	switch (by) {
#define DIMENSION(id, word, help, of, key, namer, rule, ...) \
	case id: /* NOLINT(bugprone-branch-clone) */         \
		return (struct dimension_rule){ RULE_MEMBERS rule };
#include "dimension_table.h"
	default:
		return (struct dimension_rule){ 0 };
	}
}
