// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The metrics that have the same name on every machine. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include "perf/metric.h"

#define HARDWARE(event) METRIC_PERF, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) METRIC_PERF, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
#define EXACT(which) METRIC_EXACT, 0, EXACT_##which
#define CACHE(cache, op, result) METRIC_PERF, PERF_TYPE_HW_CACHE, CACHE_EVENT(cache, op, result)
#define CACHE_PAIR(name, one, many, cache, op, words)                      \
	{ name "_" many, NULL, CACHE(cache, op, ACCESS), words " " many }, \
	{                                                                  \
		name "_" one "_misses", NULL, CACHE(cache, op, MISS),      \
			words " " many " that missed"                      \
	}
#define LOADS(name, cache, words) CACHE_PAIR(name, "load", "loads", cache, READ, words)
#define STORES(name, cache, words) CACHE_PAIR(name, "store", "stores", cache, WRITE, words)
#define PREFETCHES(name, cache, words) \
	CACHE_PAIR(name, "prefetch", "prefetches", cache, PREFETCH, words)

const struct metric_def metric_defs[] = {
	{ "cycles", "cpu_cycles", HARDWARE(CPU_CYCLES), "CPU cycles" },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired" },
	{ "l1d_loads", NULL, CACHE(L1D, READ, ACCESS), "L1 data cache loads" },
	{ "llc_misses", NULL, CACHE(LL, READ, MISS), "last-level cache loads that missed" },
	{ "itlb_misses", NULL, CACHE(ITLB, READ, MISS), "instruction TLB loads that missed" },
	{ "dtlb_misses", NULL, CACHE(DTLB, READ, MISS), "data TLB loads that missed" },

	{ "branches", "branch_instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired" },
	{ "branch_misses", NULL, HARDWARE(BRANCH_MISSES), "mispredicted branches" },
	{ "cache_references", NULL, HARDWARE(CACHE_REFERENCES), "cache accesses" },
	{ "cache_misses", NULL, HARDWARE(CACHE_MISSES), "cache accesses that missed" },
	{ "bus_cycles", NULL, HARDWARE(BUS_CYCLES), "bus cycles" },
	{ "ref_cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency" },
	{ "stalled_cycles_frontend", "idle_cycles_frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
	  "cycles stalled on fetch or decode" },
	{ "stalled_cycles_backend", "idle_cycles_backend", HARDWARE(STALLED_CYCLES_BACKEND),
	  "cycles stalled on execution" },
	LOADS("l1_dcache", L1D, "L1 data cache"),
	STORES("l1_dcache", L1D, "L1 data cache"),
	PREFETCHES("l1_dcache", L1D, "L1 data cache"),
	LOADS("l1_icache", L1I, "L1 instruction cache"),
	PREFETCHES("l1_icache", L1I, "L1 instruction cache"),
	LOADS("llc", LL, "last-level cache"),
	STORES("llc", LL, "last-level cache"),
	PREFETCHES("llc", LL, "last-level cache"),
	LOADS("dtlb", DTLB, "data TLB"),
	STORES("dtlb", DTLB, "data TLB"),
	PREFETCHES("dtlb", DTLB, "data TLB"),
	LOADS("itlb", ITLB, "instruction TLB"),
	LOADS("branch", BPU, "branch predictor"),
	LOADS("node", NODE, "local memory"),
	STORES("node", NODE, "local memory"),
	PREFETCHES("node", NODE, "local memory"),
	{ "page_faults", "faults", SOFTWARE(PAGE_FAULTS), "page faults" },
	{ "minor_faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "page faults without I/O" },
	{ "major_faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "page faults with I/O" },
	{ "context_switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "context switches" },
	{ "cpu_migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moves to another CPU" },
	{ "alignment_faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses fixed up" },
	{ "emulation_faults", NULL, SOFTWARE(EMULATION_FAULTS), "instructions emulated" },
	{ "cgroup_switches", NULL, SOFTWARE(CGROUP_SWITCHES), "switches to another cgroup" },
	{ "cpu_clock", NULL, SOFTWARE(CPU_CLOCK), "perf's CPU clock" },
	{ "task_clock", NULL, SOFTWARE(TASK_CLOCK), "perf's task clock" },

	{ "time", NULL, METRIC_TIME, 0, 0, "elapsed time" },
	{ "cpu_time", NULL, METRIC_CPU_TIME, 0, 0, "time on a CPU" },
	{ "runs", NULL, METRIC_RUNS, 0, 0, "the number of runs; alone, it probes entries only" },

	{ "bpf_instructions", NULL, EXACT(INSTRUCTIONS), "prog bench: BPF instructions executed" },
	{ "helper_calls", NULL, EXACT(HELPER_CALLS), "prog bench: calls of helpers and kfuncs" },
	{ "verified_instructions", NULL, EXACT(VERIFIED), "prog bench: the verifier's work" },
	{ "stack_bytes", NULL, EXACT(STACK), "prog bench: the stack of all functions" },
	{ "code_bytes", NULL, EXACT(CODE), "prog bench: the size of the verified code" },
	{},
};

const struct metric_def *metric_def_find(const char *word)
{
	char name[METRIC_NAME_SIZE];

	snprintf(name, sizeof(name), "%s", word);
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	for (const struct metric_def *def = metric_defs; def->name; def++) {
		if (!strcmp(name, def->name) || (def->alias && !strcmp(name, def->alias)))
			return def;
	}
	return NULL;
}
