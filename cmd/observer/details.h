/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Names for what the probes know only as numbers: the frames of stacks, and the keys of by_arg and
 * by_caller. */
#pragma once

#include "engine/engine.h"
#include "target/stack/stacks.h"

/* What a hashed key stands for. The strings are interned. */
struct key_name {
	__s64 key;
	const char *name; /* or NULL */
	const char *source;
};

struct details {
	struct observer observer;
	struct stacks stacks;
	bool in_kernel;
	VEC(struct key_name) keys;
	size_t sorted_keys; /* the first so many are in order */
	__u64 looked_ns;
	__u64 traced_ns; /* for `trace`: no record that waits is older */
};

/* Does nothing unless the run needs it. It sets config.details_fd, so it comes before
 * engine_attach(). */
int details_open(struct engine *engine);
/* The engine's, or NULL. */
struct details *details_of(const struct engine *engine);
