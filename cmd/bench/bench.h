/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `test_run` method: private programs, run by the kernel on given input. */
#pragma once

#include "bench/input/context.h"
#include "bench/input/packets.h"
#include "method/method.h"
#include "bench/findings.h"
#include "bench/verifier.h"
#include "target/object/object.h"
#include "target/object/source.h"

struct bench_config {
	struct method_config probe; /* its metrics and `strict` */
	struct object objects[BENCH_SIDES]; /* selected, of one type, and not yet loaded */
	const struct object_source *sources[BENCH_SIDES]; /* by `index`; NULL without stacks */
	struct verified *verified[BENCH_SIDES]; /* of their files; for exact metrics and patterns */
	size_t count;
	struct packets packets; /* none for the types that take none */
	struct context context;
	const char *setup; /* or NULL */
	__u64 limit_ns;
	double threshold; /* INFINITY for none */
	bool compares; /* also where only one side has the program */
	bool warm; /* the maps keep what earlier passes left */
	struct view view;
	bool draws; /* the format shows the stacks of a counted metric */
	struct names *names; /* for the breakdowns */
	bool needs_verdicts; /* even if no metric needs a run */
	/* A program that cannot be counted then leaves a gap, and is no error. */
	bool is_one_of_many;
	bool is_callee; /* it is loaded, and not run */
	bool has_warned; /* of the metrics that this machine lacks */
};

/*
 * Loads and measures the objects, into a zeroed `bench`. It leaves the process in a private network
 * namespace.
 */
int bench_measure(struct bench_config *config, struct bench *bench);
void bench_config_clear(struct bench_config *config);
