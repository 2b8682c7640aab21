/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The programs whose runs can lead to some code. The kernel counts a run only where it began. */
#pragma once

#include "method/tracker.h"
#include "target/prog/chain.h"

struct entry_prog {
	struct tracked *tracked;
	struct targets found; /* its target, unless it was gone before it could be asked */
	size_t users;
	/* These are for turns.c. */
	bool located;
	bool was_seen;
	struct prog_totals seen;
	__u64 paused_runs; /* while sampling was off */
};

/* One for each program, however many lists have it. */
struct entry_progs {
	struct entry_prog **items;
	size_t count;
	size_t room;
	struct tracker *tracker;
};

struct entry {
	struct entry_prog *prog;
	struct prog_totals first; /* when it came into the list */
	__u64 first_paused;
};

struct entries {
	struct entry *items;
	size_t count;
	size_t room;
};

/* Adds `id` and all that lead to it, unless they are there. Returns the entry_prog of `id`. */
struct entry_prog *entries_add(struct entries *entries, struct entry_progs *progs,
			       struct prog_scan *scan, const struct prog_chain *chain, __u32 id);
/* Adds those of another list that it lacks and that have run, with their runs so far. */
void entries_join(struct entries *entries, const struct entries *others);
/* Counts their runs from now on. */
int entries_restart(struct entries *entries);
void entries_clear(struct entries *entries, struct entry_progs *progs);

static inline __u64 entry_runs(const struct entry *entry)
{
	return entry->prog->tracked->totals.runs - entry->first.runs;
}

static inline const char *entry_name(const struct entry *entry)
{
	return entry->prog->found.count ? entry->prog->found.items[0]->name : "a program";
}
