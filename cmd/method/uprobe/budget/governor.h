/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `budget` for user functions. All begin with their probes on. Those that cost too much are
 * throttled: their probes come off, and return for short bursts, from which their counts are
 * estimated. One that proves cheap again gets its probes back. It all runs on the main thread.
 */
#pragma once

#include "method/uprobe/state.h"

/* Sets uprobes->governor, which is to be freed even after a failure, and fills uprobes->link
 * groups. */
int governor_open(struct uprobes *uprobes);
int governor_start(struct governor *governor);
/* Does what is due. Returns whether a burst is under way. */
bool governor_service(struct governor *governor);
/* Ends a burst early, before something that would keep the main thread from ending it in time. */
void governor_pause(struct governor *governor);
void governor_stop(struct governor *governor);
void governor_free(struct governor *governor);

/* Whether the function has been throttled at any time. */
bool governor_has_throttled(const struct governor *governor, size_t func);
/* Adds what is estimated to a function's series. `bursts` is NULL unless it has been throttled. */
void governor_complete(struct governor *governor, size_t func, struct series *series,
		       const struct series *bursts);
void governor_report(const struct governor *governor, struct snapshot *snapshot);
