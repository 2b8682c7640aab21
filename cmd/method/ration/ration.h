/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `budget` for the targets of fentry probes: BPF programs and kernel functions. A unit is the
 * targets whose probes come and go together, such as the functions of one program. Its first stands
 * for it.
 */
#pragma once

#include "host/saturation.h"
#include "method/account.h"
#include "method/ration/shares.h"
#include "result/weights.h"

/* The time that the probes add to a run. */
struct price {
	double counting_ns; /* 0 while it is unknown */
	double measuring_ns; /* on top of that */
};

/* One target. The method sets the first three members. Those of a unit have one level. */
struct ration {
	const char *name;
	const struct price *price;
	struct ration_level level;
	double rate; /* runs in a nanosecond, of late */
	__u64 runs; /* that have been paid for */
	bool is_weighted; /* its level has changed */
	struct weights weights;
	struct extrapolation extrapolation;
	__u64 unseen_since_ns;

	/* Only for the first of a unit. */
	__u64 burst_ns; /* when its latest burst was */
	__u64 *cpu_runs; /* by CPU, as of then */
	int refused; /* the error that kept that burst's probes off, or 0 */
};

struct rations {
	struct ration **items;
	size_t count;
	size_t room;
};

/* What the method does for the rationer. Nothing is logged. */
struct ration_ops {
	/* Appends the units that are counting. */
	void (*list)(struct method *method, struct rations *units);
	/* Optional: brings what `runs` and `cpu_runs` read up to date. */
	void (*refresh)(struct method *method);
	/* Optional: the next target of the same unit, or NULL. */
	struct ration *(*next)(struct ration *ration);
	__u64 (*runs)(struct ration *ration);
	__u64 (*cpu_runs)(struct ration *ration, __u32 cpu);
	bool (*has_open_runs)(struct ration *ration);
	void (*set_every)(struct ration *ration, __u32 every);
	void (*set_active)(struct ration *ration, bool active);
	int (*put_on)(struct ration *ration);
	/* Takes the unit's probes off, and gives up its open runs. */
	void (*take_off)(struct ration *first);
	/* Reads the unit's series, and so calls ration_weigh() on each. */
	void (*weigh)(struct method *method, struct ration *first);
};

struct rationer {
	struct method *method;
	const struct ration_ops *ops;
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
	struct ration *first; /* NULL between bursts */
	__u64 opened_ns;
	__u64 closing_ns; /* the latest wait for its open runs; 0 while it counts */
	double spent_before_ns;
	__u64 burst_due_ns;
};

/* For a run with `budget`. On a rationer that is all zeroes, the others do nothing. */
int rationer_open(struct rationer *self, struct method *method, const struct ration_ops *ops,
		  __u32 cpu_limit);
void rationer_start(struct rationer *self);
/* Does what is due. Returns whether a burst is under way. */
bool rationer_service(struct rationer *self);
/* Ends a burst early and brings the estimates up to date, before targets are read or removed. */
void rationer_pause(struct rationer *self);
void rationer_stop(struct rationer *self);
void rationer_clear(struct rationer *self);

/*
 * If the target's level has ever changed, puts what its runs stand for in place of what was
 * recorded, and ends a stretch of its weights. `refused` is that of its unit.
 */
void ration_weigh(struct ration *ration, struct series *series, int refused);
void ration_clear(struct ration *ration);
