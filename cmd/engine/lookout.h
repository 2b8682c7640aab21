/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps the attach_info of a run's programs up to date, prices their hooks, and adds what follows
 * from those to each snapshot. No error is logged.
 */
#pragma once

#include "base/pace.h"
#include "host/cgroups.h"
#include "method/hook/hooks.h"

struct engine;

struct lookout {
	struct pace pace;
	bool watches; /* programs have come during the run, so it looks between snapshots too */
	struct hooks hooks;
	struct cgroups cgroups; /* for by_cgroup; those that have gone keep their names */
	struct pace cgroups_pace;
};

void lookout_init(struct engine *engine);
/* Call it when there are new targets, before they get a method. */
void lookout_locate(struct engine *engine);
/* Calibrates the hooks that are new. It takes a while, so in a run it waits for the probes. */
void lookout_price(struct engine *engine);
/* Bills the samples of the slow path of system calls. The first call in a run starts them. */
void lookout_charge_syscalls(struct engine *engine);
/* Does what is due. `reading` says that a snapshot follows. */
void lookout_service(struct engine *engine, bool reading);
void lookout_complete(struct engine *engine, struct snapshot *snapshot);
void lookout_clear(struct lookout *lookout);
