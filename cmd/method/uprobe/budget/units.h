/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The units of user functions, and what the throttler does to their probes. */
#pragma once

#include "method/throttle/throttle.h"
#include "method/uprobe/state.h"

/* A function that has had probes, or waits for them. */
struct func_unit {
	struct throttle throttle;
	struct units *units;
	struct price price;
	__u32 func;
	__u32 entry; /* its point */
	__s64 open_before; /* calls that earlier times with probes have left open */
	__u64 known_hits; /* of the point at which it is counted */
	bool is_counting; /* those are calls that no series has */
	bool is_listed;
	bool is_new; /* it was found after a result had been read */
	/* Only for the first of a unit. */
	struct indices points;
	size_t link_group; /* unless it has only bursts */
};

struct units {
	struct uprobes *uprobes;
	struct func_unit **of_func; /* NULL for one that has none */
	VEC(struct func_unit *) all;
	struct throttles linked; /* those that began with their probes on */
	bool has_all; /* which every function did */
	bool *has_linked_group; /* by group */
	size_t first_burst_group; /* of the link groups; there is one for each file */
	__u16 epoch;
	__u8 generation;

	struct indices burst_points; /* none between bursts */
	size_t burst_group;
	bool only_counts; /* in this burst */
	double lingering_load; /* of the classic probes that are being closed */
};

static inline struct func_unit *func_unit_of(struct throttle *throttle)
{
	return container_of(throttle, struct func_unit, throttle);
}

void units_build(struct units *units, struct uprobes *uprobes);
/* Finds the function's unit, or adds one that has only bursts. NULL if it can have no probes. */
struct func_unit *units_get(struct units *units, __u32 func);
void units_clear(struct units *units);

/* Brings the prices and the costs of its functions up to date. */
void unit_refresh(struct throttle *first);
/* At most, what one hit costs now. */
double units_hit_ns(const struct units *units);

/* As in throttle_ops. */
int units_put_on(struct units *units, const struct throttles *chosen, const struct burst *burst);
void units_take_off(const struct throttles *chosen);
__u64 unit_runs(struct throttle *throttle);
bool unit_has_open_runs(struct throttle *throttle);
void unit_set_active(struct throttle *throttle, bool active);
