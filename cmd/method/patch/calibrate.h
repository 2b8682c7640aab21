/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the hook costs, measured in bpfprof on a copy that has the settings of the real one. */
#pragma once

#include "method/patch/memory.h"
#include "result/snapshot.h"

/* In ticks, for one call. */
struct patch_costs {
	struct calibration window; /* what an empty function reads */
	double timed;
	double untimed; /* where only some calls are timed, or exits needed for another reason */
	double counted; /* with no probes on its exits */
};

struct patch_calibrator {
	struct hook_memory memory;
	char *code;
	void *state;
};

/* Failure is logged. */
int patch_calibrator_open(struct patch_calibrator *self, const struct hook_settings *settings);
/* It takes about half a millisecond. */
struct patch_costs patch_calibrate(struct patch_calibrator *self);
void patch_calibrator_clear(struct patch_calibrator *self);
