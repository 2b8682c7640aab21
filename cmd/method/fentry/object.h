/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The fentry and fexit programs, loaded once for one choice of settings. They never run themselves:
 * each probed function gets a copy of the pair (attach.h), which works on some arrays (arrays.h).
 */
#pragma once

#include "fentry_abi.h"
#include "method/plan.h"
#include "method/throttle/throttle.h"
#include "method/store.h"

struct fentry_object {
	struct fentry_bpf *skeleton;
	const struct bpf_program *entry;
	const struct bpf_program *exit;
	struct metric_plan *plan;
	const struct store *store; /* planned, and without maps: each group has its own */
	struct fentry_settings settings;
	__u32 migration_offset; /* 0 where the probes cannot tell the contexts apart */
	struct price price;
	bool has_switches; /* its map has the counter of context switches */
};

/* All settings but `shared` and `sparse`. `nested` says whether a target may run inside another. */
struct fentry_settings fentry_settings_of(const struct method_config *config,
					  const struct fentry_object *object, bool nested);
/* The bytes of one element of `states` and of `cells`. */
size_t fentry_state_size(const struct fentry_settings *settings);
size_t fentry_cell_size(const struct fentry_settings *settings);

/*
 * `object` has its plan, store and settings, and needs clearing even after a failure. It shares the
 * account of nested runs with `sibling`, if there is one.
 */
int fentry_object_load(struct fentry_object *object, const struct method_config *config,
		       const struct fentry_object *sibling);
int fentry_object_install_switches(struct fentry_object *object, const struct counters *switches);
/* Keeps the counters on the PMU, or lets them take turns. */
void fentry_object_tend(const struct fentry_object *object);
void fentry_object_clear(struct fentry_object *object);
