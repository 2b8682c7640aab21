// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The pairs of probes, of which user space loads one. The general pair serves any settings. The
 * verifier removes its unused branches, but not the loads and spills that fed them, so the
 * commonest settings have plain pairs, for which the compiler has done that. For the same reason,
 * the general pair comes with each set of enum fentry_extra.
 */
#include "fentry/probes.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define PAIR(name, with, set)                                      \
	SEC("bpfprof_fentry") int bpfprof__enter_##name(void *ctx) \
	{                                                          \
		return enter(set, with, ctx);                      \
	}                                                          \
	SEC("bpfprof_fexit") int bpfprof__leave_##name(void *ctx)  \
	{                                                          \
		return leave(set, with, ctx);                      \
	}

/* One pinned group of counters, then perhaps `time`, and no other feature but `every`. */
#define PLAIN(counters, clocks, nests)                                       \
	PAIR(counters##_##clocks##_##nests, 0,                               \
	     (&(const struct fentry_settings){                               \
		     .value_count = (counters) + (clocks),                   \
		     .counter_count = (counters),                            \
		     .leaders = (counters) > 0,                              \
		     .elapsed = (clocks) ? (counters) : METRIC_SLOTS,        \
		     .frame_size = FENTRY_FRAME_SIZE((counters) + (clocks)), \
		     .nested = (nests),                                      \
	     }))

PAIR(general_0, 0, NULL)
PAIR(general_1, WITH_STORE, NULL)
PAIR(general_2, WITH_SPARSE, NULL)
PAIR(general_3, WITH_STORE | WITH_SPARSE, NULL)
PLAIN(0, 0, 0)
PLAIN(0, 1, 0)
PLAIN(1, 0, 0)
PLAIN(2, 0, 0)
PLAIN(2, 1, 0)
PLAIN(0, 1, 1)
PLAIN(1, 0, 1)
PLAIN(2, 0, 1)
PLAIN(2, 1, 1)
