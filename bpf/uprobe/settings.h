/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What user space decides. The verifier drops the code that a constant switches off. */
#pragma once

#include "common/task.h"
#include "uprobe_abi.h"

const volatile __u32 metric_count;
const volatile struct metric_setup metric_setups[METRIC_SLOTS];
const volatile bool reads_clock;
const volatile bool follows_switches; /* some metric belongs to the thread */
const volatile bool pinned; /* the counters are, since the kernel refuses core_read_timed() */
const volatile bool is_hybrid; /* there are several kinds of core */
const volatile __u8 kind_of_cpu[HYBRID_CPUS];
const volatile bool corrects; /* false for `raw` */
const volatile bool has_chains;
const volatile bool has_go;
const volatile bool has_conditions;
const volatile bool has_family;
const volatile __u32 target_count; /* the functions beyond are those of calibration */
const volatile bool tracing;
const volatile __s32 above_metric = -1;
const volatile __u64 above_value;
const volatile bool within;
const volatile bool has_budget;
const volatile bool carries_returns;
const volatile __u32
	thread_features_offset; /* in task_struct; 0 where there are no shadow stacks */
const volatile __u32 own_pid;

bool counting;
bool handing_over; /* a process may have a link of its own besides the family's */
bool reports_forks;
__u64 turns; /* grows when pinned groups change places on the PMU */
__u32 held_pid; /* COMMAND, for as long as it runs bpfprof's own code */
/* From calibration: the probes' share of a call's own readings, and the whole cost of one hit. */
__s64 windows[HIT_SLOTS][METRIC_SLOTS];
__u64 hit_costs[CORE_KINDS][HIT_SLOTS][METRIC_SLOTS];
/* `windows` is for the fastest kind of core at the start. Each kind now adds this to it. */
__s64 window_excess[CORE_KINDS][HIT_SLOTS][METRIC_SLOTS];
/* What a hit costs besides, since the kernel looks at the links of all the other processes. */
__u64 other_links_cost[METRIC_SLOTS];
__u64 exit_ns; /* how long a thread stays in the kernel for an exit probe */

/* What the probes count for user space. */
__u64 forks; /* new processes of the family */
__u64 loads[FILE_BITS]; /* by file: the programs that it was loaded into, with all its probes */
__u64 outsider_hits;
__u64 stacks; /* the threads, goroutines and roaming coroutines that calls were open on */

#define for_each_metric(index) \
	UNROLLED for (__u32 index = 0; (index) < METRIC_SLOTS && (index) < metric_count; (index)++)

static __always_inline __u64 mix(__u64 value)
{
	value *= 0x9e3779b97f4a7c15ULL;
	return value ^ (value >> 32);
}

static __always_inline __u32 core_kind(void)
{
	return is_hybrid ? kind_of_cpu[bpf_get_smp_processor_id() % HYBRID_CPUS] % CORE_KINDS : 0;
}
