/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `budget` for user functions. A few hundred begin with their probes on, each with a link of its
 * own. Of more, only those that were named do, and samples choose the others that get bursts.
 */
#pragma once

#include "method/uprobe/state.h"

/* Sets uprobes->budget, which is to be freed even after a failure, and fills its link_groups. */
int budget_open(struct uprobes *uprobes);
void budget_start(struct uprobe_budget *self);
/* Does what is due. Returns whether a burst is under way. */
bool budget_service(struct uprobe_budget *self);
/* The share of one CPU that each recurring task besides may take. */
double budget_upkeep_share(const struct uprobe_budget *self);
void budget_stop(struct uprobe_budget *self);
int budget_read(struct uprobe_budget *self, struct snapshot *snapshot);
void budget_free(struct uprobe_budget *self);
