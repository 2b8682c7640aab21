/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps and settings of the fentry probes. User space sizes the maps before it loads them. */
#pragma once

/* The copies that run are loaded without BTF. */
#define STORE_LINKAGE static
#define STORE_OF_PROGRAMS
#include "common/args.h"
#include "common/copied.h"

/* Newer versions of bpf_helpers.h have both. */
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

/* The verifier knows `count`, and removes the tests along with the unused rounds. */
#define FOR_VALUES(i, count) \
	_Pragma("unroll") for (__u32 i = 0; i < METRIC_SLOTS; i++) if (i < (count))

MAP(states, BPF_MAP_TYPE_ARRAY, 8, BPF_F_MMAPABLE);
/* Where states are sparse: what a new one starts as, by site and kind of core. */
MAP(templates, BPF_MAP_TYPE_ARRAY, 8, BPF_F_MMAPABLE);
MAP(cells, BPF_MAP_TYPE_ARRAY, 8, BPF_F_MMAPABLE);
MAP(sites, BPF_MAP_TYPE_ARRAY, sizeof(struct fentry_site), BPF_F_MMAPABLE);
MAP(site_args, BPF_MAP_TYPE_ARRAY, sizeof(struct fentry_arg), BPF_F_MMAPABLE);
MAP(nests, BPF_MAP_TYPE_ARRAY, sizeof(struct fentry_nest), 0);
MAP(events, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 0);
MAP(switches, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 0);
MAP(records, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 0);
MAP(open_calls, BPF_MAP_TYPE_HASH, 4, 0);

const volatile struct fentry_settings settings = {};
const volatile __u8 kind_of_cpu[HYBRID_CPUS] = {};

/* A plain pair's constant settings, or NULL for those above. Callers name it `set`. */
typedef const struct fentry_settings *settings_t;
#define SETTING(field) (set ? set->field : settings.field)

/* Set when a pinned group is found off the PMU; user space then tries to put it back. */
__u32 starved = 0;
