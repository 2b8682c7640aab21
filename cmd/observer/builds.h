/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For `serve`, which outlives deployments: probes on user functions that follow new builds. */
#pragma once

#include "engine/engine.h"

/*
 * Probes the functions that the command line names, and does so again whenever a probed file
 * changes. A target is freed at the first read that no longer has it.
 */
int builds_open(struct engine *engine);
