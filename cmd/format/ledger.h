/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Rows summed under Prometheus labels, which outlive any one program. It is only ever added to, so
 * no counter in it falls.
 */
#pragma once

#include "result/report.h"

#define LEDGER_BOUNDS 10

/* One metric under one set of labels. */
struct ledger_cell {
	bool used;
	bool has_overhead;
	bool has_histogram;
	__u64 measured;
	__u64 sum; /* with the probes' cost */
	__u64 overhead;
	__u64 lost[LOSS_COUNT];
	__u64 buckets[LEDGER_BOUNDS + 1]; /* not cumulative; the last has no bound */
	__u64 bucket_sum;
};

struct ledger_entry {
	char *labels; /* as they stand between the braces */
	__u64 seen_ns; /* when a target with these labels last existed */
	bool has_runs;
	__u64 runs;
	VEC(struct ledger_cell) cells; /* in the order of the ledger's metrics; may be shorter */
};

/* All zeroes is an empty ledger without a limit. */
struct ledger {
	size_t limit; /* of entries; the rows of further ones are summed under name="(other)" */
	VEC(struct ledger_entry *) entries; /* sorted by labels */
	VEC(struct metric) metrics;
};

/* Adds what the report holds: the whole run, or what is new since the last call. */
void ledger_add(struct ledger *ledger, const struct report *report, __u64 now_ns);
/* The same for one breakdown, with an entry for each target and key. */
void ledger_add_breakdown(struct ledger *ledger, const struct report *report, enum dimension by);
/* Drops the entries that have had no target for long. `present` has those that exist now. */
void ledger_expire(struct ledger *ledger, const struct report *present, __u64 now_ns);
/* NULL if the target has no entry of its own. */
struct ledger_entry *ledger_find(const struct ledger *ledger, const struct target *target);
void ledger_clear(struct ledger *ledger);

/* The highest value in a bucket below LEDGER_BOUNDS. */
__u64 ledger_bound(const struct metric *metric, size_t bucket);
/* Appends name="value" to a list of labels, which may be NULL. An empty value adds nothing. */
void labels_append(char **labels, const char *name, const char *value);
