/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The family is the process that is profiled and its descendants. A link that is tied to no process
 * fires for everybody, and these maps tell whose hits count.
 */
#pragma once

#include "uprobe/settings.h"

/* By pid: the members that user space has found. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, FAMILY_LIMIT);
	__type(key, __u32);
	__type(value, __u8);
} members SEC(".maps");

/* By task address, since the tracepoints of a fork do not give the new pid. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, FAMILY_LIMIT);
	__type(key, __u64);
	__type(value, struct offspring);
} offspring SEC(".maps");

/* Only wakes user space, which then reads `forks` and `outsider_hits`. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} wake_ups SEC(".maps");

static __always_inline void wake_user_space(void)
{
	__u8 nothing = 0;

	bpf_ringbuf_output(&wake_ups, &nothing, sizeof(nothing), 0);
}

static __always_inline struct offspring *offspring_current(void)
{
	__u64 task = bpf_get_current_task();

	return bpf_map_lookup_elem(&offspring, &task);
}

/* Under `pid all` there are members only while a file has a link for each process. */
static __always_inline bool is_member(__u32 pid)
{
	return bpf_map_lookup_elem(&members, &pid);
}

/* `self` is offspring_current(), and `pid` is current_pid(). */
static __always_inline bool family_has(struct offspring *self, __u32 pid)
{
	if (self && self->pid != pid)
		self->pid = pid;
	return self || is_member(pid);
}

static __always_inline void family_note_exec(void)
{
	struct offspring fresh = { .pid = current_pid(), .unmet_files = ~0U };
	__u64 task = bpf_get_current_task();

	if (!family_has(offspring_current(), fresh.pid))
		return;
	bpf_map_update_elem(&offspring, &task, &fresh, BPF_ANY);
	if (!reports_forks)
		return;
	__sync_fetch_and_add(&execs, 1);
	wake_user_space();
}

static __always_inline void count_load(struct offspring *self, __u32 file)
{
	if (!self || !(self->unmet_files >> file & 1))
		return;
	self->unmet_files &= ~(1U << file);
	__sync_fetch_and_add(&loads[file], 1);
}

/* The current thread has started `task`, whose address an earlier thread may have had. */
static __always_inline bool family_inherit(__u64 task)
{
	bool inherits = family_has(offspring_current(), current_pid());

	if (inherits)
		bpf_map_update_elem(&offspring, &task, zeroes, BPF_ANY);
	else
		bpf_map_delete_elem(&offspring, &task);
	return inherits;
}

static __always_inline void count_outsider_hit(void)
{
	if (!__sync_fetch_and_add(&outsider_hits, 1))
		wake_user_space();
}
