/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Under `pid all`, a file whose opens cannot be held gives its breakpoints to whoever maps it. The
 * kernel's records of new mappings tell who has done so without running it, for a warning.
 */
#pragma once

#include "method/uprobe/state.h"

struct mapping_watch;

/* NULL where the kernel gives no such records. Nothing is logged. */
struct mapping_watch *mapping_watch_new(const struct uprobes *uprobes);
void mapping_watch_add(struct mapping_watch *watch, const struct point_range *range);
/* Readable when the records are piling up. */
int mapping_watch_fd(const struct mapping_watch *watch);
/* Warns of each new reader. */
void mapping_watch_service(struct mapping_watch *watch);
void mapping_watch_free(struct mapping_watch *watch);
