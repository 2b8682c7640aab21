/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the commands that run probes share. */
#pragma once

#include "commands.h"
#include "method/method.h"

/* Forks COMMAND, held, with its stdout where the format wants it. NULL if there is none. */
int profile_spawn(const struct args *args, struct child **child);

/* Runs open probes to the end and prints each interval, or the total. Returns as a command does. */
int profile_run(const struct args *args, struct probes *probes, struct child *child,
		struct output *output);
