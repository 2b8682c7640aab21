/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `prog trace` and `uprobe trace` share. */
#pragma once

#include "commands.h"
#include "method/method.h"

typedef int probes_opener(struct probe_config *config, struct targets *targets,
			  struct probes *probes);

/* Logs and returns -EUSAGE for metrics that no record can hold. */
int trace_check(const struct args *args);
/* Opens the probes, runs them to the end and prints their records. Returns as a command does. */
int trace_run(const struct args *args, struct targets *targets, probes_opener *open_probes,
	      struct child *child, struct output *output);
