/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the runs of each block to the functions and lines that they belong to. */
#pragma once

#include "bench/count/counted.h"
#include "result/calltree.h"
#include "target/object/source.h"

/*
 * Adds the program's totals for one counted metric to the tree, which then points into `source`.
 * Counters do not tell a function's callers apart, so it stands on what their stacks have in
 * common.
 */
void stacks_add(const struct counted_prog *prog, const struct object_source *source,
		enum exact_metric metric, struct call_node *root);
