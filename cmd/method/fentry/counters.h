/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The counters of fentry probes, which all the probes of one process share.
 *
 * They are pinned wherever they fit: the kernel then multiplexes only other users' events, and the
 * cheap helper is enough to tell a counter that is off the PMU. Where they do not fit, the kernel
 * multiplexes them and bpf_perf_event_read_value() tells; without that helper they take turns.
 */
#pragma once

#include "perf/counters.h"
#include "method/method.h"

struct fentry_counters {
	unsigned int users;
	struct counters *metrics;
	struct counters *switches; /* one counter of context switches, or none */
	__u64 turn_ns; /* how long a group keeps the PMU where they take turns, else 0 */
	__u64 turned_ns;
};

/* Reports the counters that are missing as a step down, and then adds `time`. */
int fentry_counters_open(struct probe_config *config, struct fentry_counters **out);
struct fentry_counters *fentry_counters_share(struct fentry_counters *counters);
void fentry_counters_free(struct fentry_counters *counters);

/* Opens `switches`, which only some targets need. */
int fentry_counters_add_switches(struct fentry_counters *counters);
/* Call often. `starved` says that a probe has found a group off the PMU. */
void fentry_counters_tend(struct fentry_counters *counters, bool starved);
