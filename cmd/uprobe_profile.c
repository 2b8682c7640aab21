// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* bpfprof uprobe profile */
#include "uprobe_profile.h"

#include "method/uprobe/uprobe.h"
#include "profile.h"
#include "target/func/func.h"

int uprobe_resolve(const struct args *args, const struct probe_config *config,
		   const struct child *child, struct targets *targets)
{
	struct func_query query = {
		.selectors = args->funcs.items,
		.count = args->funcs.count,
		.pid = args->pid,
		.command_path = child ? child->path : NULL,
		.command_argv = args->argv,
		.pid_all = args->pid_all,
		.exits = uprobe_needs_exits(config),
	};

	return func_resolve(&query, targets);
}

int cmd_uprobe_profile(const struct args *args, struct output *output)
{
	AUTO(child_freep) struct child *child = NULL;
	AUTO(targets_clear) struct targets targets = {};
	struct probe_config config;
	AUTO(probes_clear) struct probes probes = {};
	int err = profile_spawn(args, &child);

	if (err)
		return err;
	probe_config_init(&config, args, child);
	err = uprobe_resolve(args, &config, child, &targets)
		      ?: uprobe_probes_open(&config, &targets, &probes);
	return err ?: profile_run(args, &probes, child, output);
}
