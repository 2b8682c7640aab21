/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The ways in which a target's runs can be broken down. Both sides compile this file. */
#pragma once

#include <stdbool.h>

enum dimension {
	BY_CPU,
	BY_RET,
	BY_PROCESS,
	BY_THREAD,
	BY_CGROUP,
	BY_DEV,
	BY_CALLER,
	BY_ARG,
	DIMENSION_COUNT,
};

/* The key of the runs whose own keys found no room, or could not be told. */
#define SLICE_OTHER (-0x7fffffffffffffffLL - 1)
/* The key of the runs in a softirq or an interrupt, which belong to no task. */
#define SLICE_SOFTIRQ (SLICE_OTHER + 1)
/* The key of the calls whose argument or caller could not be read. */
#define SLICE_UNKNOWN (SLICE_OTHER + 2)

/* How the methods keep a dimension. Its key function is in bpf/common/keys.h. */
struct dimension_rule {
	unsigned int keys; /* how many a target keeps apart; 0 for as many as there are CPUs */
	bool at_exit; /* the key is known only when the run ends */
	bool no_other; /* any number can be a key, so a run that finds no room is left out */
	bool of_task; /* it describes the running task, so a run in an interrupt has no key */
};

static inline __attribute__((always_inline)) struct dimension_rule dimension_rule(enum dimension by)
{
	switch (by) {
	case BY_RET:
		return (struct dimension_rule){ .keys = 64, .at_exit = true, .no_other = true };
	case BY_PROCESS:
	case BY_THREAD:
	case BY_CGROUP:
		return (struct dimension_rule){ .keys = 512, .of_task = true };
	case BY_DEV:
	case BY_ARG:
		return (struct dimension_rule){ .keys = 512 };
	case BY_CALLER:
		/* Each program that is started has its code at other addresses. */
		return (struct dimension_rule){ .keys = 2048 };
	case BY_CPU:
	default:
		return (struct dimension_rule){ .no_other = true };
	}
}
