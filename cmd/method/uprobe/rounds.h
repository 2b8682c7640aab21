/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Runs the very programs and counters that measure the targets around the functions of
 * calibration_funcs.c, which do nothing, and collects the readings.
 */
#pragma once

#include "method/uprobe/state.h"

struct samples {
	double *items;
	size_t count;
	size_t room;
};

struct trial {
	struct samples windows[METRIC_SLOTS];
	struct samples calls[METRIC_SLOTS]; /* what the probes of one call cost its caller */
	struct samples call_ns;
};

struct calibrator {
	struct uprobes *uprobes;
	bool corrects;
	size_t kind; /* of the core that it runs on */
	struct hit_cost *costs; /* by kind of hit: its findings */
	bool ticked[METRIC_SLOTS]; /* it counted something for the calibration functions' caller */
	unsigned int rounds;
	struct trial trials[HIT_KINDS];
};

bool calibration_is_probed(const struct uprobes *uprobes, unsigned int calibration_func);
struct calibrator calibrator_new(struct uprobes *uprobes, size_t kind, struct hit_cost *costs);
/* Adds one sample of each figure to the trial of that kind of hit. */
void calibrator_try(struct calibrator *calibrator, unsigned int hit_kind);
/* Takes every kind of hit in turn, so that a change of pace reaches all alike. */
void calibrator_round(struct calibrator *calibrator);
/* Empties the samples. The result is not `done` if there were none. */
struct calibration samples_conclude(struct samples *samples);
void calibrator_clear(struct calibrator *calibrator);
