/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `budget` for the targets of fentry probes: BPF programs and kernel functions. A unit is the
 * targets whose probes come and go together, such as the functions of one program. Its first stands
 * for it.
 */
#pragma once

#include "host/saturation.h"
#include "method/account.h"
#include "method/throttle/shares.h"
#include "result/weights.h"

/* The time that the probes add to a run. */
struct price {
	double counting_ns; /* 0 while it is unknown */
	double measuring_ns; /* on top of that */
};

/* One target. The method sets the first three members. Those of a unit have one level. */
struct throttle {
	const char *name;
	const struct price *price;
	struct throttle_level level;
	double rate; /* runs in a nanosecond, of late */
	__u64 runs; /* that have been paid for */
	bool is_weighted; /* its level has changed */
	struct weights weights;
	struct extrapolation extrapolation;
	__u64 unseen_since_ns;

	/* Only for the first of a unit. */
	struct {
		__u64 runs; /* of the whole unit, at the last look */
		__u64 calm_ns;
	} hot; /* see hot.h */
	__u64 burst_ns; /* when its latest burst was */
	__u64 *cpu_runs; /* by CPU, as of then */
	int refused; /* the error that kept that burst's probes off, or 0 */
};

struct throttles {
	struct throttle **items;
	size_t count;
	size_t room;
};

/* What the method does for the throttler. Nothing is logged. */
struct throttle_ops {
	/* Appends the units that are counting. */
	void (*list)(struct method *method, struct throttles *units);
	/* Optional: brings what `runs` and `cpu_runs` read up to date. */
	void (*refresh)(struct method *method);
	/* Optional: the next target of the same unit, or NULL. */
	struct throttle *(*next)(struct throttle *throttle);
	__u64 (*runs)(struct throttle *throttle);
	__u64 (*cpu_runs)(struct throttle *throttle, __u32 cpu);
	bool (*has_open_runs)(struct throttle *throttle);
	void (*set_every)(struct throttle *throttle, __u32 every);
	void (*set_active)(struct throttle *throttle, bool active);
	int (*put_on)(struct throttle *throttle);
	/* Takes the unit's probes off, and gives up its open runs. */
	void (*take_off)(struct throttle *first);
	/* Reads the unit's series, and so calls throttle_weigh() on each. */
	void (*weigh)(struct method *method, struct throttle *first);
};

struct throttler {
	struct method *method;
	const struct throttle_ops *ops;
	__u32 cpu_limit;
	struct account account;
	struct saturation saturation;
	int timer_fd;
	double unpaid_ns;
	__u64 settled_ns;
	__u64 looked_ns;
	__u64 period_ns;
	__u64 changed_ns; /* when a level last did */
	bool is_ending; /* a burst that the end cuts short may have seen only the load stop */

	/* The burst that is under way, or else the next. */
	struct throttle *first; /* NULL between bursts */
	__u64 opened_ns;
	__u64 closing_ns; /* the latest wait for its open runs; 0 while it counts */
	double spent_before_ns;
	__u64 burst_due_ns;
};

/* For a run with `budget`. On a throttler that is all zeroes, the others do nothing. */
int throttler_open(struct throttler *self, struct method *method, const struct throttle_ops *ops,
		   __u32 cpu_limit);
void throttler_start(struct throttler *self);
/* Does what is due. Returns whether a burst is under way. */
bool throttler_service(struct throttler *self);
/* Ends a burst early and brings the estimates up to date, before targets are read or removed. */
void throttler_pause(struct throttler *self);
void throttler_stop(struct throttler *self);
void throttler_clear(struct throttler *self);

/*
 * If the target's level has ever changed, puts what its runs stand for in place of what was
 * recorded, and ends a stretch of its weights. `refused` is that of its unit.
 */
void throttle_weigh(struct throttle *throttle, struct series *series, int refused);
void throttle_clear(struct throttle *throttle);
