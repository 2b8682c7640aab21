/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The key of a run in each dimension. */
#pragma once

#include "common/task.h"

/* What only the probe that saw a run can tell. */
struct run_facts {
	__s64 ret;
	__s64 arg;
	__s64 caller;
	__u32 ifindex; /* 0 if it has no interface */
	bool at_exit;
	bool has_ret;
	bool in_interrupt;
};

/* Returns whether the run has a key. `by` is a constant, so only its case is compiled. */
static __always_inline bool run_key(enum dimension by, const struct run_facts *facts, __s64 *key)
{
	switch (by) {
	case BY_CPU:
		*key = bpf_get_smp_processor_id();
		return true;
	case BY_RET:
		*key = facts->ret;
		return facts->has_ret;
	case BY_PROCESS:
	case BY_THREAD:
		/* Outside any namespace, 0 is the idle task. */
		*key = by == BY_PROCESS ? current_pid() : (__u32)current_pid_tgid();
		return *key || !store_settings.task.pid_ns_inode;
	case BY_CGROUP:
		*key = bpf_get_current_cgroup_id();
		return true;
	case BY_DEV:
		*key = facts->ifindex;
		return *key;
#ifdef STORE_HAS_CALLS
	case BY_CALLER:
	case BY_ARG:
		*key = by == BY_ARG ? facts->arg : facts->caller;
		return *key >= SLICE_UNKNOWN;
#endif
	default:
		return false;
	}
}

/* Names the run's key, where the name may be gone by the time user space looks. */
static __always_inline void run_key_name(enum dimension by, char name[static STORE_NAME_SIZE])
{
	if (by == BY_PROCESS)
		current_process_name(name);
	else if (by == BY_THREAD)
		bpf_get_current_comm(name, STORE_NAME_SIZE);
}
