// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `uprobe trace`: a record for each call of the selected functions. */
#include "method/uprobe/uprobe.h"
#include "profile.h"
#include "trace.h"
#include "uprobe_profile.h"

int cmd_uprobe_trace(const struct args *args, struct output *output)
{
	AUTO(child_freep) struct child *child = NULL;
	AUTO(targets_clear) struct targets targets = {};
	struct probe_config config;
	int err = trace_check(args) ?: profile_spawn(args, &child);

	if (err)
		return err;
	probe_config_init(&config, args, child);
	return uprobe_resolve(args, &config, child, &targets)
		       ?: trace_run(args, &targets, uprobe_probes_open, child, output);
}
