/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Follows the programs that the selectors match as they are loaded and dropped. */
#pragma once

#include "method/method.h"

/* How often its user calls watch_service() and watch_follow(). */
#define WATCH_SERVICE_MS 250
#define WATCH_FOLLOW_MS 1000

struct watch;

/*
 * Begins with the programs that are loaded now, if any. `args` outlives the watch. With a NULL
 * `config` it follows no program, and only reads what it adopts.
 */
int watch_open(const struct args *args, const struct probe_config *config, struct watch **out);
/* Starts other probes and reads them with the rest. They stay the caller's, and outlive the watch.
 */
int watch_adopt(struct watch *watch, struct probes *probes);
void watch_free(struct watch *watch);
DEFINE_CLEANUP(struct watch *, watch_free)

/* Lets the probes do their upkeep, which includes letting go of programs that were dropped. */
int watch_service(struct watch *watch);
/* Looks for programs that have come or gone. */
int watch_follow(struct watch *watch);

/*
 * Takes a snapshot. A program that has gone is in one more, with its last counts. The differences
 * between successive snapshots add up to all that was counted. Targets that are not in the new
 * snapshot are freed. After a failure both snapshots are as they were.
 */
int watch_read(struct watch *watch);
const struct snapshot *watch_now(const struct watch *watch);
const struct snapshot *watch_before(const struct watch *watch);

size_t watch_count(const struct watch *watch);
/* The programs that match and are not followed, because there are too many. */
size_t watch_skipped(const struct watch *watch);
