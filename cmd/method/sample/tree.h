/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Samples of whole programs, gathered by stack, for `prog annotate`. */
#pragma once

#include "method/method.h"
#include "method/sample/program_object.h"
#include "result/annotation.h"

/* Samples the first metric if the machine can, or else `time`. It adds no series to a snapshot. */
extern const struct method_ops sample_tree_method;

/* Before it attaches: the programs that `objects` have get their inlined functions from them. */
void sample_tree_use_objects(struct method *method, const struct program_objects *objects);
/*
 * Fills an empty annotation with the samples so far, but for its times; `restart` then forgets
 * them. It points into the method and the targets.
 */
int sample_tree_read(struct method *method, bool restart, struct annotation *annotation);
