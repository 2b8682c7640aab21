/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What probes of every kind do in the same way. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <bpf/bpf_helpers.h>

#include "abi.h"

#define CORE_EBUSY 16

/* Hides a value's origin from the compiler, which would otherwise turn arithmetic into branches. */
#define core_opaque(value) asm volatile("" : "+r"(value))

/*
 * Loops are unrolled: the verifier of Linux 6.1 refuses one whose back edge falls through, and that
 * is the compiler's choice.
 */
#define UNROLLED _Pragma("clang loop unroll(full)")
#define repeat(index, times) UNROLLED for (__u32 index = 0; (index) < (times); (index)++)

/* For new map entries. The largest value has to fit. */
const __u64 zeroes[240];

static __always_inline void *element(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline void *find_or_add(void *map, const void *key)
{
	void *value = bpf_map_lookup_elem(map, key);

	if (value)
		return value;
	bpf_map_update_elem(map, key, zeroes, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}

static __always_inline void atomic_add(__u64 *counter, __u64 amount)
{
	__sync_fetch_and_add(counter, amount);
}

static __always_inline __u64 mix(__u64 value)
{
	value *= 0x9e3779b97f4a7c15ULL;
	return value ^ (value >> 32);
}

/* Whether core_read() gave a negative errno in place of a count. */
static __always_inline bool core_failed(__u64 reading)
{
	return (__s64)reading < 0;
}

/* A pinned leader that is off the PMU gives EBUSY. Its group's other members just stand still. */
static __always_inline enum loss core_loss(__u64 reading)
{
	return reading == (__u64)-CORE_EBUSY ? LOSS_MULTIPLEXED : LOSS_READ_FAILED;
}

/* The cheap read. `slot` is counter * cpu_limit + CPU, as counters_install() fills the map. */
static __always_inline __u64 core_read(void *events, __u32 slot)
{
	return bpf_perf_event_read(events, slot);
}

/*
 * The dear read, for the leader of a group that is not pinned. The group counted throughout a
 * window if `off_ns` is the same at both ends. Some kernels refuse to load it.
 */
static __always_inline __u64 core_read_timed(void *events, __u32 slot, __u64 *off_ns)
{
	struct bpf_perf_event_value value;
	long err = bpf_perf_event_read_value(events, slot, &value, sizeof(value));

	*off_ns = value.enabled - value.running;
	/* The value is zeroed on failure. */
	return value.counter | err;
}

/* A cost below zero is noise around the baseline. */
static __always_inline __u64 core_clamp(__s64 cost)
{
	__u64 is_negative = (__u64)cost >> 63;

	core_opaque(is_negative);
	return cost & (is_negative - 1);
}

/*
 * Adds the current thread to a record and sends it, with the `extra` bytes that follow it. The
 * reader learns of drops from the buffer.
 */
static __always_inline void core_send(void *ctx, void *records, struct run_record *record,
				      __u32 extra)
{
	__u64 thread = bpf_get_current_pid_tgid();

	record->pid = thread >> 32;
	record->tid = (__u32)thread;
	bpf_get_current_comm(record->comm, sizeof(record->comm));
	bpf_perf_event_output(ctx, records, BPF_F_CURRENT_CPU, record, sizeof(*record) + extra);
}
