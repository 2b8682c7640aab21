/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which programs hand their runs on to which others, by tail call or freplace. */
#pragma once

#include "target/prog/prog.h"

struct prog_chain;

/* Looks at every program on the machine. What vanishes meanwhile is left out. */
struct prog_chain *prog_chain_new(struct prog_scan *scan);
void prog_chain_free(struct prog_chain *chain);
DEFINE_CLEANUP(struct prog_chain *, prog_chain_free)

/* Every program whose runs can lead to `id`, itself among them, ascending. Free with vec_free(). */
void prog_chain_callers(const struct prog_chain *chain, __u32 id, struct prog_ids *ids);
/* Adds to sorted `ids` every program that their runs can pass on to. */
void prog_chain_callees(const struct prog_chain *chain, struct prog_ids *ids);

/* Adds a target for each program that the runs of a program in the list can pass on to. */
int prog_chain_add_callees(struct prog_scan *scan, struct targets *targets);
/*
 * Sets counted_in_caller where a chain that leads to the program begins at one of `measured`, which
 * must be sorted. With `more_may_come`, also where no chain leads to it yet.
 */
void prog_chain_mark_counted(struct target *const *targets, size_t count,
			     const struct prog_ids *measured, bool more_may_come);
