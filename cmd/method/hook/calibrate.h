/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What one class of hook costs, found by putting empty programs on a calibration target. Nothing is
 * logged.
 */
#pragma once

#include "method/hook/calibration_target.h"
#include "result/snapshot.h"

/* What each of these adds to a pass through the hook. They are attached in this order. */
enum hook_part {
	HOOK_FIRST, /* a program at the entry */
	HOOK_RETURN, /* one at the return */
	HOOK_FURTHER, /* another at the entry */
	HOOK_PARTS,
};

struct hook_price {
	struct hook_class class;
	char *why_not; /* it could not be calibrated; owned */
	struct calibration parts[HOOK_PARTS][METRIC_SLOTS];
};

/* What a run of an empty program takes, which run-time statistics add to. */
struct empty_run {
	bool stats_on;
	struct calibration costs[METRIC_SLOTS];
};

struct empty_run empty_run_measure(const struct metric_set *metrics);
/* Fills in a price that has its class. `before` is from when bpfprof had statistics off. */
void hook_calibrate(const struct metric_set *metrics, const struct empty_run *before,
		    struct hook_price *price);
