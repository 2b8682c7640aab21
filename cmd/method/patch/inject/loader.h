/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A loader calls _dl_debug_state() for debuggers when it adds libraries. Those calls are led
 * through a stub that raises LOADER_SIGNAL, for the follower to take. A breakpoint would kill the
 * process once its tracer has gone, while this signal is ignored. Nothing is logged.
 */
#pragma once

#include "method/patch/inject/space.h"

#define LOADER_SIGNAL SIGURG

struct loaded_loader {
	const struct loader *file; /* NULL if it cannot be read */
	__u64 bias;
	struct range code;
	struct range stub; /* empty if there can be none */
	bool is_separate; /* it is glibc's ld.so, so each system call from its code is for loading
			   */
};

/* The process's interpreter, or else its program. */
struct loaded_loader loader_find(const struct space *space);
/* Returns whether the stub is in place. No other thread may run meanwhile. */
bool loader_watch(const struct space *space, const struct loaded_loader *loader);
bool loader_is_watched(const struct space *space, const struct loaded_loader *loader);
/* No thread may be in the stub. */
void loader_unwatch(const struct space *space, const struct loaded_loader *loader);
