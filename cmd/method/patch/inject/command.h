/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Patches COMMAND and its descendants at each exec, and their libraries as they are mapped. */
#pragma once

#include "method/follow/follower.h"
#include "method/patch/inject/state.h"

struct watched_thread;

struct command {
	struct patched_family *family;
	VEC(struct watched_thread) threads;
	_Atomic bool has_yielded; /* a program needs ptrace, so nothing is followed any more */
	bool has_all_ended; /* so there is nothing to restore */
};

struct follower_hooks command_hooks(struct command *command);
/* Whether a process with a tracer like us would lose a privilege that the program gives. */
bool program_loses_privilege(const char *path);
