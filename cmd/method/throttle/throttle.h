/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the governor for a method: reads its clocks and counts, and has it do the actions. */
#pragma once

#include "host/saturation.h"
#include "method/account.h"
#include "method/throttle/governor.h"

struct throttler;

/* What the method does for the throttler. Nothing is logged, except by `weigh`. */
struct throttle_ops {
	/* Appends the units that are counting, the most important first. */
	void (*list)(struct method *method, struct throttles *units);
	/* Optional: brings the counts up to date, and fills in what it knows better. */
	void (*refresh)(struct method *method, struct governor_input *input);
	__u64 (*runs)(struct throttle *throttle);
	/* For probes that can skip runs. Without them, `refresh` sets each target's cost. */
	__u64 (*cpu_runs)(struct throttle *throttle, __u32 cpu);
	void (*set_every)(struct throttle *throttle, __u32 every);
	bool (*has_open_runs)(struct throttle *throttle);
	/* An inactive probe ends the runs that are open, and begins none. */
	void (*set_active)(struct throttle *throttle, bool active);
	/* For `burst`, or with NULL to stay. The probes are inactive. */
	int (*put_on)(struct method *method, const struct throttles *units,
		      const struct burst *burst);
	/* Takes the units' probes off, and gives up their open runs. */
	void (*take_off)(const struct throttles *units);
	/* Reads the units' series, and so calls throttle_weigh() on each. */
	int (*weigh)(struct method *method, const struct throttles *units);
	/* Optional: has the probes call throttler_wake() once their hits have cost that much. */
	void (*set_alarm)(struct method *method, double cost_ns);
};

struct throttler {
	struct method *method;
	const struct throttle_ops *ops;
	__u32 cpu_limit;
	bool is_running;
	struct governor governor; /* a method may change its settings before the start */
	struct throttles units;
	struct account account;
	struct saturation saturation;
	int timer_fd;
	__u64 started_ns;
	__u64 look_ns;
	double side_ns; /* what the method has added to the input's overhead */
	int err; /* the first of `weigh` */
};

/*
 * Without a budget, it only applies the rule of hot.h. On a throttler that is all zeroes, the
 * others do nothing.
 */
int throttler_open(struct throttler *self, struct method *method, const struct throttle_ops *ops,
		   __u32 cpu_limit);
void throttler_start(struct throttler *self);
/* Does what is due. Returns whether a burst is under way. */
bool throttler_service(struct throttler *self);
void throttler_wake(struct throttler *self);
/* Ends a burst early and brings the estimates up to date, before targets are read or removed. */
void throttler_pause(struct throttler *self);
/* Pauses, and adds what has been used to the snapshot. Fails if some runs could not be weighted. */
int throttler_read(struct throttler *self, struct snapshot *snapshot);
void throttler_stop(struct throttler *self);
void throttler_clear(struct throttler *self);

/*
 * If the target's level has ever changed, puts what its runs stand for in place of what was
 * recorded, and ends a stretch of its weights.
 */
void throttle_weigh(struct throttle *throttle, struct series *series);
void throttle_clear(struct throttle *throttle);
