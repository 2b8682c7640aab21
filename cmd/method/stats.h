/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `stats` method: the kernel's own count and time for each program. */
#pragma once

#include "method/method.h"

/* Keeps the machine's run-time statistics on until it and every probe made from it are freed. */
struct stats;

/* Nothing is logged: stats_explain() has the words for a failure. */
int stats_open(struct stats **out);
char *stats_explain(int err);
struct stats *stats_share(struct stats *stats);
void stats_free(struct stats *stats);
DEFINE_CLEANUP(struct stats *, stats_free)

/* A program that is loaded from now on counts from its load, not from the start of its probe. */
void stats_count_from_load(struct stats *stats);

/* The time, in ns, that the kernel reports for an empty program. Measured at the first call. */
int stats_calibration(struct stats *stats, struct calibration *calibration);

/* Adds one probe for these TARGET_PROGs. `why`, if given, becomes a `fallback` note on each. */
int stats_probe_open(struct stats *stats, struct probe_config *config,
		     struct target *const *targets, size_t count, const char *const *why,
		     struct probes *probes);
