/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A probe for targets that cannot be measured, so that each still gets its rows, with the reason.
 */
#pragma once

#include "method/method.h"

/* Adds the probe at the first call, when `*refused` is NULL. `method` is a literal. */
void refused_add(struct probe **refused, const struct probe_config *config, struct probes *probes,
		 const struct target *target, const char *method, const char *why);
