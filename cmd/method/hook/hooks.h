/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What it costs to reach a program: the trap, trampoline or tracepoint before it, which neither
 * fentry nor statistics see. Nothing is logged.
 */
#pragma once

#include "method/hook/calibrate.h"
#include "method/hook/slow_path.h"

/* All zeroes is one that is not open. */
struct hooks {
	struct metric_set metrics;
	struct empty_run before;
	VEC(struct hook_price) prices;
	struct slow_path slow_path;
	unsigned int sample_rate; /* for that, on each CPU; 0 under a budget */
};

/* Whether the kernel reaches a program of this type through a hook that has a price. */
bool hooks_apply_to(const struct target *target);
/* Call it before bpfprof turns run-time statistics on. It does nothing the second time. */
void hooks_open(struct hooks *hooks, const struct metric_set *metrics, unsigned int sample_rate);
/* Calibrates those of the target's classes of hook that are new, each in a tenth of a second. */
void hooks_calibrate(struct hooks *hooks, const struct target *target);
/*
 * Adds the time that system calls have spent in their slow path since the last call to the programs
 * that cause it, and samples for as long as any does. `slow_path` must be open. `stopped_ns` is 0
 * while the run goes on.
 */
void hooks_charge_syscalls(struct hooks *hooks, const struct targets *programs, __u64 stopped_ns);
/* Gives a program's series the cost of its hook, or the reason why that is unknown. */
void hooks_add_to_series(const struct hooks *hooks, struct series *series);
void hooks_clear(struct hooks *hooks);
