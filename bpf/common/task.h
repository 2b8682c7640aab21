/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The running task. Kernel fields are reached by offsets that user space has looked up, since an
 * object with CO-RE relocations does not load at all on a kernel without BTF.
 */
#pragma once

#include "common/core.h"
#include "store_abi.h"

const volatile struct store_settings store_settings = {};

/* As bpf_get_current_pid_tgid(), but as bpfprof numbers them: 0 in another pid namespace. */
static __always_inline __u64 current_pid_tgid(void)
{
	struct bpf_pidns_info info;

	if (!store_settings.task.pid_ns_inode)
		return bpf_get_current_pid_tgid();
	bpf_get_ns_current_pid_tgid(store_settings.task.pid_ns_dev,
				    store_settings.task.pid_ns_inode, &info, sizeof(info));
	return (__u64)info.tgid << 32 | info.pid;
}

static __always_inline __u32 current_pid(void)
{
	return current_pid_tgid() >> 32;
}

/* The comm of the current process's first thread, or without BTF that of the current thread. */
static __always_inline void current_process_name(char name[static STORE_NAME_SIZE])
{
	const char *task;

	if (!store_settings.task.comm_offset) {
		bpf_get_current_comm(name, STORE_NAME_SIZE);
		return;
	}
	task = (const char *)bpf_get_current_task_btf();
	task = *(const char *const *)(task + store_settings.task.leader_offset);
	task += store_settings.task.comm_offset;
	((__u64 *)name)[0] = ((const __u64 *)task)[0];
	((__u64 *)name)[1] = ((const __u64 *)task)[1];
}
