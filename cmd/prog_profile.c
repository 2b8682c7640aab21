// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog profile`: what a run of each selected program costs. */
#include "engine/prog.h"
#include "method/sample/sample.h"
#include "engine/within.h"
#include "profile.h"
#include "target/prog/prog.h"

int cmd_prog_profile(const struct args *args, struct output *output)
{
	AUTO(child_freep) struct child *child = NULL;
	AUTO(targets_clear) struct targets targets = {};
	struct probe_config config;
	AUTO(probes_clear) struct probes probes = {};
	int err = profile_spawn(args, &child) ?: prog_resolve(args, &targets);

	if (!err && args->method == METHOD_SAMPLE)
		err = sample_add_targets(args, &targets);
	if (err)
		return err;
	probe_config_init(&config, args, child);
	err = within_open(args, &config, &probes) ?: prog_probes_open(&config, &targets, &probes);
	return err ?: profile_run(args, &probes, child, output);
}
