/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For by_callee and by_map: the programs whose code a target's row takes in. */
#pragma once

#include "method/sample/entries.h"
#include "method/sample/run_share.h"
#include "target/prog/call_sites.h"

struct sampled;
struct sampling;

struct stage {
	__u32 id;
	struct entry_prog *prog; /* it has a target */
	struct entries entries; /* `prog` is among them */
	VEC(struct sampled *) rows; /* never empty */
	bool started;
	bool has_samples;
	struct call_sites sites; /* for by_map, read at its first sample */

	/* For its own runs; see turns.c. */
	__u64 address; /* for the breakpoint, or 0 before it is needed */
	const char *uncounted; /* why it gets no breakpoint, or NULL */
	struct run_share share;
	bool has_hits;
	__u64 idle_runs; /* of the entries, when it was last found without samples */
	__u64 cycle; /* the latest in which it had its turn */
};

static inline const struct target *stage_target(const struct stage *stage)
{
	return stage->prog->found.items[0];
}

/* Whether its runs all begin there, so that the kernel counts them. */
static inline bool stage_is_entry(const struct stage *stage)
{
	return stage->entries.count == 1 && !target_prog(stage_target(stage))->tail_call_target;
}

/* Gives a target its program as a stage, and those that it leads to if its runs begin in it. */
void stages_add(struct sampling *self, struct sampled *row, struct prog_scan *scan,
		const struct prog_chain *chain);
/* Not during a turn of breakpoints. */
void stages_remove(struct sampling *self, const struct sampled *row);
/* NULL if the program is none. */
struct stage *stages_find(const struct sampling *self, __u32 id);
bool stage_is_in(const struct stage *stage, const struct sampled *row);
/* The runs of all its entry programs. */
__u64 stage_entry_runs(const struct stage *stage);
