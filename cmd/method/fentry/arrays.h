/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The dense arrays in which the probes keep their state and results, read through memory mappings.
 * A site is one probed function. It has a state for each CPU, and its results are in cells: a shard
 * of them for each CPU or group of CPUs, and in a shard a lane for each return value.
 */
#pragma once

#include "method/fentry/object.h"
#include "method/fentry/sparse.h"

/* Where calibration needs them, these come before the sites of the targets. */
enum {
	SITE_CALLER,
	SITE_CALLEE,
	CALIBRATION_SITES,
};

struct fentry_array {
	int fd;
	char *base;
	size_t stride;
	size_t count;
};

struct fentry_arrays {
	struct fentry_object *object;
	__u32 first_target; /* its site */
	__u32 shards;
	__u32 lanes;
	struct sparse_states *sparse; /* or NULL */
	__u32 first_key; /* of its states there */
	struct fentry_array states; /* with `sparse`, their templates */
	struct fentry_array cells;
	struct fentry_array sites;
	struct fentry_array args; /* with by_arg */
	struct store store; /* for the other breakdowns; its targets are the sites */
};

/* The probes' cost in one context on one kind of core, by value. One that never got onto the PMU is
 * not `done`. */
struct fentry_overhead {
	struct calibration baseline[METRIC_SLOTS]; /* between the two readings */
	struct calibration whole[METRIC_SLOTS]; /* added to a caller, where targets may nest */
};

struct fentry_overheads {
	struct fentry_overhead on[CORE_KINDS];
};

/* The lowest baseline of a value, which rows show. It is `done` if each kind that counts it has
 * one. */
struct calibration fentry_min_baseline(const struct fentry_object *object,
				       const struct fentry_overheads *costs, __u32 value);
/* What that kind's baseline is above the lowest. */
__u64 fentry_excess(const struct fentry_object *object, const struct fentry_overheads *costs,
		    size_t kind, __u32 value);

__u32 fentry_lanes(const struct fentry_settings *settings);
/* `arrays` has its kernel, first_target, shards and sparse, and needs clearing even after a
 * failure. */
int fentry_arrays_create(struct fentry_arrays *arrays, size_t targets, __u32 every);
void fentry_arrays_clear(struct fentry_arrays *arrays);

__u32 fentry_state_key(const struct fentry_arrays *arrays, __u32 site, __u32 cpu);
/* NULL for a sparse state that had not run at the last fetch. */
const struct fentry_state *fentry_state_at(const struct fentry_arrays *arrays, __u32 site,
					   __u32 cpu);
/* The kind of core whose runs a shard holds. No shard mixes two. */
size_t fentry_shard_kind(const struct fentry_arrays *arrays, __u32 shard);
struct fentry_site *fentry_site_at(const struct fentry_arrays *arrays, __u32 site);
struct fentry_cell *fentry_cell_at(const struct fentry_arrays *arrays, __u32 site, __u32 shard,
				   __u32 lane);
/* For by_arg. Call before the site is active. */
void fentry_set_arg(const struct fentry_arrays *arrays, __u32 site,
		    const struct arg_places *places);
/* Switches counting on or off, on every CPU. */
void fentry_set_active(const struct fentry_arrays *arrays, __u32 site, bool active);
/* Has one run in so many measured, where the probes were loaded as `sampled`. */
void fentry_set_every(const struct fentry_arrays *arrays, __u32 site, __u32 every);
/* Always false for sparse states. */
bool fentry_has_open_runs(const struct fentry_arrays *arrays, __u32 site);
/* Once its probes are off: an exit that comes after their return must not find an old entry. */
void fentry_forget_open_runs(const struct fentry_arrays *arrays, __u32 site);
/* What is taken off each run, and off its caller's, in each context. */
void fentry_set_costs(const struct fentry_arrays *arrays, __u32 site,
		      const struct fentry_overheads in[CONTEXT_COUNT]);
/* Has the site's first run on each CPU choose between the contexts. Call before it is active. */
void fentry_ask_context(const struct fentry_arrays *arrays, __u32 site);
