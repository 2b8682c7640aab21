/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The key of a run in each dimension. */
#pragma once

#include "common/task.h"

/* What only the probe that saw a run can tell. */
struct run_facts {
	__s64 ret;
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
		/* Outside any namespace, 0 is the idle task. */
		*key = current_pid();
		return *key || !store_settings.task.pid_ns_inode;
	default:
		return false;
	}
}

/* Names the run's key, in a dimension whose keys have names. It is called for every run. */
static __always_inline void run_key_name(enum dimension by, char name[static STORE_NAME_SIZE])
{
	if (by == BY_PROCESS)
		current_process_name(name);
}
