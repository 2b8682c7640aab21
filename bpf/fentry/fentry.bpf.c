// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The pairs of probes, of which user space loads one. The general pair serves any settings. The
 * verifier removes its unused branches, but not the loads and spills that fed them, so the
 * commonest settings have plain pairs, for which the compiler has done that. For the same reason,
 * the general pair comes with and without the store.
 */
#include "fentry/probes.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define PAIR(name, stores, set)                                    \
	SEC("bpfprof_fentry") int bpfprof__enter_##name(void *ctx) \
	{                                                          \
		return enter(set, stores, ctx);                    \
	}                                                          \
	SEC("bpfprof_fexit") int bpfprof__leave_##name(void *ctx)  \
	{                                                          \
		return leave(set, stores, ctx);                    \
	}

/* One pinned group of counters, then perhaps `time`, and no other feature but `every`. */
#define PLAIN(counters, clocks, nests)                                       \
	PAIR(counters##_##clocks##_##nests, false,                           \
	     (&(const struct fentry_settings){                               \
		     .value_count = (counters) + (clocks),                   \
		     .counter_count = (counters),                            \
		     .leaders = (counters) > 0,                              \
		     .elapsed = (clocks) ? (counters) : METRIC_SLOTS,        \
		     .frame_size = FENTRY_FRAME_SIZE((counters) + (clocks)), \
		     .nested = (nests),                                      \
	     }))

PAIR(general, false, NULL)
PAIR(storing, true, NULL)
PLAIN(0, 0, 0)
PLAIN(0, 1, 0)
PLAIN(1, 0, 0)
PLAIN(2, 0, 0)
PLAIN(2, 1, 0)
PLAIN(0, 1, 1)
PLAIN(1, 0, 1)
PLAIN(2, 0, 1)
PLAIN(2, 1, 1)
