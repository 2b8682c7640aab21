/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which method measures which program. */
#pragma once

#include "method/fentry/counters.h"
#include "engine/prog.h"
#include "method/stats.h"

struct prog_methods {
	bool fentry_tried;
	bool stats_tried;
	char *no_fentry; /* why it works for no program at all */
	char *no_stats;
	struct stats *stats; /* once a probe needs them */
	struct fentry_counters *counters; /* likewise */
	struct notes said; /* the steps down that were reported */
};

struct prog_choice {
	enum method_id method; /* METHOD_AUTO: the target cannot be measured */
	char *why; /* it is not the method that was wanted; owned */
	__u32 arg_count; /* for fentry */
};

/* `wanted` is taken as it is, or not at all, unless it is METHOD_AUTO. */
struct prog_choice prog_choose(struct prog_methods *methods, const struct target *target,
			       enum method_id wanted);
