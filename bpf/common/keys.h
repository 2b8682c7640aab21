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

/* Each returns whether the run has a key. */
static __always_inline bool no_key(const struct run_facts *facts, __s64 *key)
{
	return false;
}

static __always_inline bool cpu_key(const struct run_facts *facts, __s64 *key)
{
	*key = bpf_get_smp_processor_id();
	return true;
}

static __always_inline bool ret_key(const struct run_facts *facts, __s64 *key)
{
	*key = facts->ret;
	return facts->has_ret;
}

/* Outside any namespace, 0 is the idle task. */
static __always_inline bool process_key(const struct run_facts *facts, __s64 *key)
{
	*key = current_pid();
	return *key || !store_settings.task.pid_ns_inode;
}

static __always_inline bool thread_key(const struct run_facts *facts, __s64 *key)
{
	*key = (__u32)current_pid_tgid();
	return *key || !store_settings.task.pid_ns_inode;
}

static __always_inline bool cgroup_key(const struct run_facts *facts, __s64 *key)
{
	*key = bpf_get_current_cgroup_id();
	return true;
}

static __always_inline bool device_key(const struct run_facts *facts, __s64 *key)
{
	*key = facts->ifindex;
	return *key;
}

static __always_inline bool caller_key(const struct run_facts *facts, __s64 *key)
{
	*key = facts->caller;
	return *key >= SLICE_UNKNOWN;
}

static __always_inline bool arg_key(const struct run_facts *facts, __s64 *key)
{
	*key = facts->arg;
	return *key >= SLICE_UNKNOWN;
}

/* `by` is a constant, so only its case is compiled. */
static __always_inline bool run_key(enum dimension by, const struct run_facts *facts, __s64 *key)
{
	switch (by) {
#define DIMENSION(id, word, help, of, key_function, ...) \
	case id: /* NOLINT(bugprone-branch-clone) */     \
		return key_function(facts, key);
#include "dimension_table.h"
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
