/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For `serve`, which outlives deployments: probes on user functions that follow new builds. */
#pragma once

#include "method/method.h"
#include "target/func/func.h"

/*
 * Resolves the query, and adds one probe to `probes`, which owns its targets. Whenever a probed
 * file changes, it does so again. A target is freed at the first read that no longer has it.
 */
int uprobe_builds_open(const struct probe_config *config, const struct func_query *query,
		       struct probes *probes);
