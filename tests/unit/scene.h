/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Snapshots made of runs whose costs the test chooses. */
#pragma once

#include "result/report.h"
#include "target/func/func.h"
#include "target/prog/prog.h"

#define SCENE_PROBE_COST 500

struct scene {
	struct targets targets;
	struct metric_set metrics;
	struct snapshot snapshot;
	struct view view;
	struct report *report;
};

/* A program measured in `instructions` and `cycles`, in that order. It moves at the next call. */
struct series *scene_add(struct scene *scene, const char *name);
/* Runs of `instructions` instructions and twice as many cycles, each with the probe cost on top. */
void scene_run(struct series *series, __u64 runs, __u64 instructions);
/* The report since `before`, which may be NULL. It lasts until the next call. */
struct report *scene_report(struct scene *scene, const struct snapshot *before);
/* The whole run in a format. The caller frees it. */
char *scene_print(struct scene *scene, enum format_id format, bool terminal);
void scene_clear(struct scene *scene);

#define SCENE AUTO(scene_clear) struct scene
