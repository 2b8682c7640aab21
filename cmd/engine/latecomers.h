/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * For commands that report on a whole run: finds the programs that COMMAND or an owner loads, or
 * that are put into a program array. They join the engine's targets, and stay to the end.
 */
#pragma once

#include "base/pace.h"
#include "target/prog/scan.h"

struct engine;

struct latecomers {
	bool by_selectors;
	bool by_tail_calls;
	struct prog_ids seen;
	__u32 latest_id;
	struct pace pace;
	int ticker_fd;
	int stats_fd;
};

/* Fills the engine's targets with the programs that are there now, and begins to wait for more. */
int latecomers_resolve(struct engine *engine);
/* Where they will be the method, turns statistics on, so that a program's first run counts. */
void latecomers_prepare(struct engine *engine);
int latecomers_service(struct engine *engine);
/* At the end: fails if what was waited for never came. */
int latecomers_check(const struct engine *engine);
void latecomers_clear(struct latecomers *latecomers);
