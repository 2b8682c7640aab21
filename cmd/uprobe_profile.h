/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the commands that take FUNC share. */
#pragma once

#include "method/method.h"

/* Appends the functions that the command line names, planned for that configuration. */
int uprobe_resolve(const struct args *args, const struct probe_config *config,
		   const struct child *child, struct targets *targets);
