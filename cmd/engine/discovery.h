/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps the engine's targets in step with the loaded programs: those that COMMAND or an owner loads
 * during the run, and those that are put into a program array. For a command that reports on a
 * whole run they stay to the end. For `top` and `serve` they also leave.
 */
#pragma once

#include "engine/engine.h"

/*
 * Fills the engine's targets with those that the command line names, of whatever kind, and begins
 * to wait for more programs.
 */
int discovery_resolve(struct engine *engine);
/* At the end: fails if what was waited for never came. */
int discovery_check(const struct engine *engine);

/* In place of that and engine_attach(): programs are targets while the selectors match them. */
int discovery_follow(struct engine *engine);
/* Looks for programs that have come or gone. */
int discovery_update(struct engine *engine);
/* How many programs match and are not followed. */
size_t discovery_skipped(const struct engine *engine);
