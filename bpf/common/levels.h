/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Readings that belong to a thread. A CPU's counter less the thread's offset stands still while the
 * thread is off the CPU, since each switch moves the offset by what the counter shows then.
 */
#pragma once

#include "common/core.h"
#include "level_abi.h"

const volatile struct level_settings levels = {};

__u64 turns; /* grows when pinned groups change places on the PMU */

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} events SEC(".maps");

#define for_each_metric(index) \
	UNROLLED for (__u32 index = 0; (index) < METRIC_SLOTS && (index) < levels.count; (index)++)

static __always_inline __u32 core_kind(void)
{
	return levels.is_hybrid
		       ? levels.kind_of_cpu[bpf_get_smp_processor_id() % HYBRID_CPUS] % CORE_KINDS
		       : 0;
}

/* A counter of this CPU, or a value for core_failed(). */
static __always_inline struct level counter_level(__u32 metric)
{
	__u32 event = levels.setups[metric].first_event + bpf_get_smp_processor_id();
	struct level level = { .off_ns = levels.pinned && levels.setups[metric].may_multiplex
						 ? turns
						 : 0 };

	if (!levels.pinned && levels.setups[metric].may_multiplex &&
	    levels.setups[metric].leader == metric)
		level.value = core_read_timed(&events, event, &level.off_ns);
	else
		level.value = core_read(&events, event);
	return level;
}

/* 1 if the reading failed and else 0, without a branch for the verifier to follow. */
static __always_inline __u32 failure_bit(__u64 reading)
{
	__u64 sign = reading >> 63;

	core_opaque(sign);
	return sign;
}

/* Sets `now`. Returns the metric's bit if its counter could not be read, and else 0. */
static __always_inline __u32 level_read(struct level *now, const struct level *offset, __u32 metric,
					__u64 now_ns)
{
	struct level level = { .value = now_ns };
	__u32 failed = 0;

	if (levels.setups[metric].source == SOURCE_COUNTER) {
		level = counter_level(metric);
		failed = failure_bit(level.value) << metric;
	}
	now->value = level.value - offset->value;
	now->off_ns = level.off_ns - offset->off_ns;
	return failed;
}

/* `direction` is 1 for a thread that gets this CPU, and -1 for one that leaves it. */
static __always_inline void level_switch(struct level *offset, __u32 metric, __s64 direction)
{
	struct level level = {};

	if (levels.setups[metric].source == SOURCE_CPU_TIME)
		level.value = bpf_ktime_get_ns();
	else if (levels.setups[metric].source == SOURCE_COUNTER)
		level = counter_level(metric);
	offset->value += direction * level.value;
	/* A counter that cannot be read now is off the PMU for the calls that are open. */
	offset->off_ns += direction * level.off_ns + failure_bit(level.value);
}
