/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The uprobe method: the calls of user functions. method/uprobe/attach/kernel_link.h tries what the
 * kernel allows.
 */
#pragma once

#include "method/method.h"

/* What to give func_resolve() as `exits` for that configuration. */
bool uprobe_needs_exits(const struct probe_config *config);

/*
 * Probes every TARGET_FUNC among `targets`, and adds one probe to `probes`. It may add `time` to
 * the metrics. A run_record names its function by target->index.
 */
int uprobe_probes_open(struct probe_config *config, struct targets *targets, struct probes *probes);
