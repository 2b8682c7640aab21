/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel side of the fentry method: one set of maps, read through memory mappings, and a copy
 * of the two probes for each site. The first sites belong to calibration.
 */
#pragma once

#include "fentry_abi.h"
#include "method/fentry/counters.h"
#include "target/prog/prog.h"

enum {
	SITE_CALLER,
	SITE_CALLEE,
	SITE_FIRST_TARGET,
};

struct fentry_mapping {
	char *base;
	size_t stride;
	size_t count;
};

struct fentry_kernel {
	struct fentry_bpf *skeleton;
	const struct bpf_program *entry;
	const struct bpf_program *exit;
	struct fentry_counters *counters;
	struct fentry_settings settings;
	__u32 shards; /* the sets of cells that a target has; CPUs share them if there are too few
		       */
	__u32 lanes; /* the cells in a set */
	__u32 migration_offset; /* 0 where the probes cannot tell the contexts apart */
	struct fentry_mapping states;
	struct fentry_mapping cells;
	struct fentry_mapping sites;
};

struct fentry_hook {
	int link_fd;
	int prog_fd; /* kept only where the program cannot be opened by its id */
	__u32 prog_id;
};

struct fentry_pair {
	struct fentry_hook entry;
	struct fentry_hook exit;
};

#define FENTRY_DETACHED                                                   \
	((struct fentry_pair){ .entry = { .link_fd = -1, .prog_fd = -1 }, \
			       .exit = { .link_fd = -1, .prog_fd = -1 } })

/* A function to attach to. */
struct fentry_place {
	__u32 site;
	int target_fd;
	__u32 btf_id;
	bool guard; /* other threads may get the CPU during a run */
	__u32 funcs; /* the sites, from this one on, whose context it finds; may be 0 */
};

/* The probes' cost in one context, by value. One that never got onto the PMU is not `done`. */
struct fentry_overhead {
	struct calibration baseline[METRIC_SLOTS]; /* between the two readings */
	struct calibration whole[METRIC_SLOTS]; /* added to a caller, where targets may nest */
};

/* Fills a zeroed `kernel`, which needs clearing even after a failure. */
int fentry_kernel_open(struct fentry_kernel *kernel, const struct probe_config *config,
		       struct fentry_counters *counters, size_t targets, bool guard);
void fentry_kernel_clear(struct fentry_kernel *kernel);
/* Keeps the counters on the PMU, or lets them take turns. */
void fentry_kernel_tend(struct fentry_kernel *kernel);

struct fentry_state *fentry_state_at(const struct fentry_kernel *kernel, __u32 site, __u32 cpu);
struct fentry_site *fentry_site_at(const struct fentry_kernel *kernel, __u32 site);
struct fentry_cell *fentry_cell_at(const struct fentry_kernel *kernel, __u32 site, __u32 shard,
				   __u32 lane);
/* Switches counting on or off, on every CPU. */
void fentry_set_active(const struct fentry_kernel *kernel, __u32 site, bool active);
/* What is taken off each run, and off its caller's, in each context. */
void fentry_set_costs(const struct fentry_kernel *kernel, __u32 site,
		      const struct fentry_overhead in[CONTEXT_COUNT]);
/* Has the site's first run on each CPU choose between the contexts. Call before it is active. */
void fentry_ask_context(const struct fentry_kernel *kernel, __u32 site);

/* `pair` must be FENTRY_DETACHED, and stays so after a failure. Nothing is logged. */
int fentry_attach(const struct fentry_kernel *kernel, const struct fentry_place *place,
		  struct fentry_pair *pair);
void fentry_detach(struct fentry_pair *pair);
/* The information of a probe's own program; zeroes if it is not attached. */
struct bpf_prog_info fentry_hook_info(const struct fentry_hook *hook);
