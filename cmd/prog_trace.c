// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog trace`: a record for each run of the selected programs. */
#include "engine/prog.h"
#include "profile.h"
#include "target/prog/prog.h"
#include "trace.h"

int cmd_prog_trace(const struct args *args, struct output *output)
{
	AUTO(child_freep) struct child *child = NULL;
	AUTO(targets_clear) struct targets targets = {};
	int err = trace_check(args) ?: profile_spawn(args, &child);

	err = err ?: prog_resolve(args, &targets);
	return err ?: trace_run(args, &targets, prog_probes_open, child, output);
}
