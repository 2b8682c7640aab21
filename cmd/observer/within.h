/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `within FUNC`: probes on a user function keep a map of the threads that are inside it. */
#pragma once

#include "engine/engine.h"

/*
 * Does nothing without `within`. Else snapshots get their `within` and `within_calls`. It sets
 * config.within_fd, so it comes before engine_attach().
 */
int within_open(struct engine *engine);
