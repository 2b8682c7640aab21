/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the two POINTs of a span, and from patterns for USDT probes, to targets. */
#pragma once

#include "target/func/catalog.h"

extern const struct target_kind span_kind;
/* Only ever listed. */
extern const struct target_kind usdt_kind;

/* Appends a span. `files` has the binary of each point. */
int span_add(const struct span_selector *span, struct catalog *const files[2],
	     const struct arg_specs *specs, struct targets *targets);
/* Appends a target for each probe whose PROVIDER:NAME matches. Returns how many there are. */
size_t usdt_add_matches(struct catalog *catalog, const char *glob, struct targets *targets);
/* Logs that the file has no such probe, and fails. */
int usdt_reject(const struct catalog *catalog, const char *wanted);
