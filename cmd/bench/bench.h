/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `test_run` method: private programs, run by the kernel on given input. */
#pragma once

#include "bench/input/packets.h"
#include "method/method.h"
#include "bench/findings.h"
#include "bench/object.h"

struct bench_config {
	struct method_config probe; /* its metrics and `strict` */
	struct object objects[BENCH_SIDES]; /* selected, of one type, and not yet loaded */
	size_t count;
	struct packets packets; /* none for the types that take none */
	struct bytes context; /* empty without ctx_in */
	const char *setup; /* or NULL */
	__u64 limit_ns;
};

/*
 * Loads and measures the objects, into a zeroed `bench`. It leaves the process in a private network
 * namespace, and on one CPU.
 */
int bench_measure(struct bench_config *config, struct bench *bench);
void bench_config_clear(struct bench_config *config);
