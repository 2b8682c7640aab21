/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Samples of whole programs, gathered by stack, for `prog annotate`. */
#pragma once

#include "method/method.h"
#include "result/annotation.h"

struct sample_tree;

/*
 * Samples the first metric of `config` that the machine can, or else `time`. `probes` owns the
 * result. The probe adds no series to a snapshot.
 */
int sample_tree_open(struct probe_config *config, const struct targets *targets,
		     struct probes *probes, struct sample_tree **out);

/*
 * Fills an empty annotation with the samples so far, but for its times; `restart` then forgets
 * them. It points into the probe and the targets.
 */
int sample_tree_read(struct sample_tree *tree, bool restart, struct annotation *annotation);
