/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `fentry` method: a pair of probes around each BPF function. */
#pragma once

#include "method/fentry/counters.h"
#include "method/method.h"

struct fentry_target {
	const struct target *target;
	__u32 arg_count; /* as fentry_try_target() found it */
};

/*
 * Adds one probe for these targets, attached and calibrated. One that cannot be attached gets a
 * series with the reason; `attached` is the number of the others.
 */
int fentry_probe_open(const struct probe_config *config, struct fentry_counters *counters,
		      const struct fentry_target *targets, size_t count, struct probes *probes,
		      size_t *attached);
