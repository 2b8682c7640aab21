/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state of the fentry method, for the files that make it up. */
#pragma once

#include "method/fentry/calibrate.h"
#include "method/throttle/throttle.h"
#include "method/tracker.h"

#define FENTRY_PMU_TAKEN "others have pinned every counter that it could use; stop one of them"

/* Runs of a probe that the kernel skipped, because it was already running on that CPU. */
struct fentry_misses {
	__u64 entry;
	__u64 exit;
};

/* One target. */
struct fentry_func {
	const struct target *target; /* NULL once it has been removed */
	const struct fentry_group *group;
	struct tracked *tracked; /* only the first function of a program has one */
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
	__u64 gaps;
	__u64 gaps_ns;
	struct throttle throttle;
};

/* The targets that were attached together, and so share arrays. A program's are neighbours. */
struct fentry_group {
	struct fentry_arrays arrays;
	VEC(struct fentry_func) funcs;
	bool started;
};

struct fentry {
	struct method method;
	struct metric_plan plan;
	struct store store; /* the pattern for those of the groups */
	struct sparse_states sparse;
	struct counters *switches; /* one counter of context switches, once a target needs it */
	VEC(struct fentry_object *)
	objects; /* one for each choice of `nested`, `shared` and `sparse` */
	VEC(struct fentry_costs *) costs;
	VEC(struct target *) added; /* and not yet attached */
	VEC(struct fentry_group *) groups;
	struct throttler throttler;
	int turn_fd; /* ticks when the counters should take turns; or -1 */
	bool stopped;
	__u64 checked_ns;
	__u32 latest_link; /* up to which other tracers have been looked for */
};

/* For what the probes write meanwhile. */
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

/* Two nested loops, over every group and each of its targets. */
#define fentry_for_each(fentry, group, func)    \
	vec_for(group, &(fentry)->groups)       \
		vec_for(func, &(*group)->funcs) \
			if (func->target)

static inline bool fentry_is_attached(const struct fentry_func *func)
{
	return func->pair.entry.link_fd >= 0;
}

/*
 * memory.c: sets the shards and the sparse states of `arrays`, and the settings of `object`, so
 * that the maps for fentry->added fit in what the limit leaves. Fails if nothing would.
 */
int fentry_fit(struct fentry *fentry, struct fentry_arrays *arrays, struct fentry_object *object);

/* group.c: fills a zeroed group with fentry->added. It needs freeing even after a failure. */
int fentry_group_open(struct fentry *fentry, struct fentry_group *group);
void fentry_func_clear(const struct fentry *fentry, struct fentry_func *func);
void fentry_group_free(const struct fentry *fentry, struct fentry_group *group);

/* series.c: reading a target whose level has changed also ends a stretch of its weights. */
int fentry_add_series(const struct fentry *fentry, struct snapshot *snapshot);
int fentry_add_program_series(const struct fentry *fentry, const struct fentry_group *group,
			      struct fentry_func *first, struct snapshot *snapshot);

/* throttle.c */
extern const struct throttle_ops fentry_throttle_ops;

/* upkeep.c: attaches to the target if it is still loaded. Nothing is logged. */
int fentry_func_attach(const struct fentry_group *group, struct fentry_func *func);
/* The runs that its entry probe has counted. */
__u64 fentry_run_count(const struct fentry_group *group, const struct fentry_func *func);
enum fentry_device fentry_device_of(const struct target *target);
/* The end of the functions of the program whose first function this is. */
struct fentry_func *fentry_program_end(const struct fentry_group *group, struct fentry_func *first);
void fentry_program_detach(const struct fentry_group *group, struct fentry_func *first);
/* Brings the skipped runs up to date, and notes what calibration could not see. */
void fentry_refresh(struct fentry *fentry);
/* Tells the tracker which programs run, and detaches from those that it has found dropped. */
void fentry_release_dropped(struct fentry *fentry);
