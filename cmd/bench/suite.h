/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* All that one `prog bench` measures: the programs that it selects in one file, or pairs in two. */
#pragma once

#include "bench/bench.h"
#include "bench/like/like.h"

/* A side that lacks the program has no file. */
struct suite_entry {
	struct object objects[BENCH_SIDES];
	bool is_callee[BENCH_SIDES]; /* another entry reaches it by tail call */
	struct bench *bench;
};

struct suite {
	struct object_file files[BENCH_SIDES];
	size_t file_count;
	VEC(struct object_source) sources[BENCH_SIDES]; /* by part, if stacks are wanted */
	struct live live;
	struct like_plan plans[BENCH_SIDES];
	struct verified verified[BENCH_SIDES];
	struct names names;
	struct targets targets;
	VEC(struct suite_entry) entries;
	struct bench_config config;
	unsigned char host_address[ETH_ALEN];
	__u64 elapsed_ns;
};

/*
 * Reads the files and the inputs that `args` names, into a zeroed suite, and selects the programs.
 */
int suite_open(struct suite *suite, const struct args *args, bool draws);
int suite_measure(struct suite *suite);
void suite_clear(struct suite *suite);
