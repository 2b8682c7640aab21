/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the probes do for `budget`. User space makes all decisions, and is woken in time for them.
 */
#pragma once

#include "uprobe/thread.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} alarms SEC(".maps");

__u64 all_hits;
__u64 alarm_at; /* the value of all_hits that wakes user space */
__u32 last_cpu; /* of the latest hit in a target */
__u64 burst; /* its number */
__u64 burst_threads; /* that have hit an idle point in it */

/* Counts the hit, and returns the flags that apply in the point's mode. */
static __always_inline __u32 budget_hit(const struct point *point)
{
	__u32 mode = *(const volatile __u8 *)&point->mode;
	__u8 nothing = 0;

	if (point->target - target_count >= CALIBRATION_FUNCS)
		last_cpu = bpf_get_smp_processor_id();
	if (__sync_fetch_and_add(&all_hits, 1) + 1 == alarm_at)
		bpf_ringbuf_output(&alarms, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
	if (mode == POINT_LIVE)
		return point->flags;
	return mode == POINT_CLOSING ? point->flags & ~(POINT_ENTRY | POINT_OPENS) : 0;
}

static __always_inline void count_burst_thread(struct thread *thread)
{
	if (thread->burst == burst)
		return;
	thread->burst = burst;
	atomic_add(&burst_threads, 1);
}
