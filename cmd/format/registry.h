/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Rows summed under Prometheus labels, which outlive any one program. It is only ever added to, so
 * no counter in it falls.
 */
#pragma once

#include "result/report.h"

#define REGISTRY_BOUNDS 10

/* One metric under one set of labels. */
struct registry_cell {
	bool used;
	bool has_overhead;
	bool has_histogram;
	__u64 measured;
	__u64 sum; /* with the probes' cost */
	__u64 overhead;
	bool has_self; /* from samples, which may give no sum */
	bool lacks_sum;
	__u64 self;
	__u64 lost[LOSS_COUNT];
	__u64 buckets[REGISTRY_BOUNDS + 1]; /* not cumulative; the last has no bound */
	__u64 bucket_sum;
};

struct registry_entry {
	char *labels; /* as they stand between the braces */
	__u64 seen_ns; /* when a target with these labels last existed */
	bool has_runs;
	__u64 runs;
	bool has_hook;
	double hook_ns;
	VEC(struct registry_cell)
	cells; /* in the order of the registry's metrics; may be shorter */
};

/* All zeroes is an empty registry without a limit. */
struct registry {
	size_t limit; /* of entries; the rows of further ones are summed under name="(other)" */
	bool by_owner; /* programs get the label `owner` */
	VEC(struct registry_entry *) entries; /* sorted by labels */
	VEC(struct metric) metrics;
};

/* Adds what the report holds: the whole run, or what is new since the last call. */
void registry_add(struct registry *registry, const struct report *report, __u64 now_ns);
/* The same for one breakdown, with an entry for each target and key. */
void registry_add_breakdown(struct registry *registry, const struct report *report,
			    enum dimension by);
/* Drops the entries that have had no target for long. `present` has those that exist now. */
void registry_expire(struct registry *registry, const struct report *present, __u64 now_ns);
/* NULL if the target has no entry of its own. */
struct registry_entry *registry_find(const struct registry *registry, const struct target *target);
void registry_clear(struct registry *registry);

/* The highest value in a bucket below REGISTRY_BOUNDS. */
__u64 registry_bound(const struct metric *metric, size_t bucket);
/* Appends name="value" to a list of labels, which may be NULL. An empty value adds nothing. */
void labels_append(char **labels, const char *name, const char *value);
