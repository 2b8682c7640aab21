/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state of an fentry probe, for the files that make up the method. */
#pragma once

#include "method/fentry/calibrate.h"

#define FENTRY_PMU_TAKEN "others have pinned every counter that it could use; stop one of them"

/* Runs of a probe that the kernel skipped, because it was already running on that CPU. */
struct fentry_misses {
	__u64 entry;
	__u64 exit;
};

/* One target. */
struct fentry_watch {
	const struct target *target;
	__u32 site;
	__u32 context_site; /* the site whose first run shows this target's context */
	__u32 funcs; /* the targets that have this one as their context_site */
	struct fentry_shape shape;
	const struct fentry_costs *costs; /* NULL under `raw` */
	struct fentry_pair pair;
	char *error; /* why it was never attached */
	struct notes notes; /* what has happened to it */
	struct fentry_misses misses;
	struct fentry_misses misses_seen; /* the present pair's counts at the last look */
	__u64 runs_at_attach;
	__u64 runs_seen;
	__u64 active_ns; /* when it was last seen to run, or found to be still loaded */
	bool looked_dropped;
	__u64 gaps;
	__u64 gaps_ns;
};

struct fentry_probe {
	struct probe probe;
	const struct probe_config *config;
	struct fentry_kernel kernel;
	VEC(struct fentry_watch) watches;
	VEC(struct fentry_costs *) costs;
	struct refs_bpf *refs;
	bool refs_tried;
	bool stopped;
	__u64 checked_ns;
};

static inline bool fentry_is_attached(const struct fentry_watch *watch)
{
	return watch->pair.entry.link_fd >= 0;
}

/* The runs that its entry probe has counted. */
__u64 fentry_run_count(const struct fentry_probe *probe, const struct fentry_watch *watch);
void fentry_add_series(const struct fentry_probe *probe, struct snapshot *snapshot);

/* Attaches to the target if it is still loaded. Nothing is logged. */
int fentry_watch_attach(struct fentry_probe *probe, struct fentry_watch *watch);
/* Brings the skipped runs up to date, and notes what calibration could not see. */
void fentry_watch_refresh(struct fentry_probe *probe);
/* Detaches from programs that only the probes keep loaded. Call often. */
void fentry_watch_release(struct fentry_probe *probe);
/* Detaches from all, and notes those that went with that. */
void fentry_watch_last_look(struct fentry_probe *probe);
void fentry_watch_clear(struct fentry_probe *probe);
