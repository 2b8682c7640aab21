/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The user-space side of bpf/common/store.h: making its maps, and reading them. */
#pragma once

#include <bpf/libbpf.h>

#include "method/method.h"
#include "store_abi.h"

enum store_map {
	STORE_TARGETS,
	STORE_SLICES,
	STORE_PAGES,
	STORE_MAPS,
};

struct store {
	/* The caller sets these. */
	bool by[DIMENSION_COUNT]; /* the dimensions to keep */
	bool whole; /* it also keeps the costs of all runs together */
	bool in_kernel; /* the targets are kernel code, which may run in an interrupt */
	size_t targets;
	size_t metrics;
	size_t cpus;

	struct store_settings settings;
	bool may_grow; /* see kernel_has_growing_maps() */
	const char *absent[DIMENSION_COUNT]; /* why this kernel cannot give one of `by` */
	bool created;
	int fds[STORE_MAPS];
};

struct indices {
	__u32 *items;
	size_t count;
	size_t room;
};

/* Where the results go. */
struct store_reading {
	struct series *const *series; /* by target; NULL for one that is to be skipped */
	size_t count;
	const int *reading_of; /* by the probes' number for a metric: its place in a series */
	const struct indices
		*only; /* the targets that have a series, if they may be few; or NULL */
};

/* Works out `settings`, for the probes' variable store_settings, and `absent`. */
void store_plan(struct store *store);
/* Steps down for each of `absent`. */
int store_report_absent(const struct store *store, const struct method_config *config);
/* Makes the maps, unless there is nothing to keep. It needs clearing even after a failure. */
int store_create(struct store *store);
/* The map of a BPF object that stands in for one of the store's. */
struct bpf_map *store_placeholder(const struct bpf_object *object, enum store_map map);
void store_clear(struct store *store);

/* Adds the costs and their losses to series that have their readings, and fills `by`. */
int store_read(const struct store *store, const struct store_reading *into);
/*
 * Makes a finished series agree with its slices. `unseen` of its runs never reached a probe, and go
 * to SLICE_OTHER. `running` says that the probes went on counting while they were read.
 */
void store_reconcile(const struct store *store, struct series *series, __u64 unseen, bool running);

typedef void map_visitor(void *context, const void *key, const void *value);
/* Visits every element of a map of the probes. */
int store_visit_map(int fd, size_t key_size, size_t value_size, map_visitor *visit, void *context);
