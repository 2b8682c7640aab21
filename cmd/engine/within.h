/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `within FUNC`: probes on a user function keep a map of the threads that are inside it. */
#pragma once

#include "method/method.h"

/*
 * Does nothing without `within`. Else it adds a probe that gives snapshots their `within` and
 * `within_calls`, and sets config->within_fd, so it comes before the probes on programs.
 */
int within_open(const struct args *args, struct probe_config *config, struct probes *probes);
