/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `prog annotate` prints: sampled stacks, and the source lines that they add up to. */
#pragma once

#include "host/machine.h"
#include "perf/metric.h"
#include "result/calltree.h"

/* In the name of a helper that was called on a map, this and the map's name follow. */
#define ANNOTATION_ON_MAP " on "

/* A helper or other kernel function that a line calls, with all that runs below it. */
struct annotated_call {
	const char *name;
	struct sample_sum cost;
};

struct annotated_line {
	const struct source_line *line;
	struct sample_sum cost; /* its own code and its calls, but not other BPF functions */
	struct sample_sum total; /* those too */
	VEC(struct annotated_call) calls; /* the most costly first */
};

struct annotated_prog {
	const struct target *target;
	const char *error; /* why it was not sampled */
	struct notes notes;
	struct sample_sum cost; /* of its lines */
	VEC(struct annotated_line) lines; /* those with samples, the most costly first */
};

struct annotation {
	__u64 timestamp_ns; /* CLOCK_REALTIME, at its end */
	__u64 duration_ns;
	struct machine machine;
	const struct metric *metric;
	struct call_node root;
	__u32 limit; /* of the lines that are listed for a program; 0 for all */
	VEC(struct annotated_prog) progs; /* the most costly first */
	struct notes notes; /* for every program */
};

/* Derives the lines from the tree, and sorts everything. `progs` has every target in the tree. */
void annotation_sum_up(struct annotation *annotation);
/* A fraction of all that was sampled; NAN if nothing was. */
double annotation_share(const struct annotation *annotation, struct sample_sum sum);
/* The 95% interval of that share. */
void annotation_ci95(const struct annotation *annotation, struct sample_sum sum, double ci95[2]);
/* Whether a program is worth a mention: it was sampled, or asked for exactly, or failed. */
bool annotation_shows(const struct annotated_prog *prog);
void annotation_clear(struct annotation *annotation);
