/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What user space decides. The verifier drops the code that a constant switches off. */
#pragma once

#define STORE_LINKAGE
#include "common/call.h"
#include "common/stack.h"
#include "uprobe_abi.h"

const volatile bool corrects; /* false for `raw` */
const volatile bool has_chains;
const volatile bool has_go;
const volatile bool has_spans;
const volatile bool has_conditions;
const volatile bool has_family;
const volatile __u32 target_count; /* the functions beyond are those of calibration */
const volatile bool tracing;
const volatile __u32 above = ABOVE_NOTHING;
const volatile __u64 above_value;
const volatile bool within;
const volatile bool has_budget;
const volatile bool emulates_returns;
const volatile __u32
	thread_features_offset; /* in task_struct; 0 where there are no shadow stacks */
const volatile __u32 own_pid;

bool counting;
__u32 handover; /* its number, while a process may have a link besides the untied one; or 0 */
__u32 keeper_pid;
bool reports_forks;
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
__u64 execs; /* by them, under `reports_forks` */
__u64 loads[FILE_BITS]; /* by file: the programs that it was loaded into, with all its probes */
__u64 outsider_hits;
__u64 stacks; /* the threads, goroutines and roaming coroutines that calls were open on */
