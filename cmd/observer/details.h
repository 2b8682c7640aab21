/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Names for what the probes know only as numbers: the frames of stacks, and breakdowns' keys. */
#pragma once

#include "engine/engine.h"
#include "observer/keys/namer.h"

struct details {
	struct observer observer;
	struct stacks stacks;
	struct key_names names;
	struct ring_buffer *buffer; /* of config.details_fd, or NULL */
	__u64 traced_ns; /* for `trace`: no record that waits is older */
};

/* Does nothing unless the run needs it. It sets config.details_fd, so it comes before
 * engine_attach(). */
int details_open(struct engine *engine);
/* The engine's, or NULL. */
struct details *details_of(const struct engine *engine);
