/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The machine's CPUs. Their numbers may have gaps. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "base/vec.h"

struct cpus {
	int *items; /* ascending */
	size_t count;
	size_t room;
};

/* Parses a list such as "0,2-3". Nothing is logged. */
int cpus_parse(const char *text, struct cpus *cpus);
/* Value i of a per-CPU map belongs to the possible CPU items[i]. */
int cpus_possible(struct cpus *cpus);
int cpus_online(struct cpus *cpus);
/* Whether some are kept free of ticks or of other work, for tasks that no one may interrupt. */
bool cpus_are_isolated(void);
void cpus_clear(struct cpus *cpus);

/* The CPUs that a thread may run on, with room for the kernel's largest configuration. */
struct affinity {
	cpu_set_t sets[8192 / CPU_SETSIZE];
};

/* These are about the calling thread, and log nothing. */
struct affinity affinity_get(void);
void affinity_set(const struct affinity *affinity);
bool affinity_has(const struct affinity *affinity, int cpu);
/* Keeps it on one CPU. False if that is offline or outside its cpuset. */
bool affinity_pin(int cpu);
