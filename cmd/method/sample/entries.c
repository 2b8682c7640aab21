// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/entries.h"

static struct entry_prog *find(const struct entries *entries, __u32 id)
{
	vec_for(entry, entries) {
		if (entry->prog->tracked->id == id)
			return entry->prog;
	}
	return NULL;
}

static struct entry_prog *use(struct entry_progs *progs, struct prog_scan *scan, __u32 id)
{
	struct entry_prog prog = { .users = 1 };

	vec_for(known, progs) {
		if ((*known)->tracked->id == id) {
			(*known)->users++;
			return *known;
		}
	}
	prog.tracked = tracker_add(progs->tracker, id, NULL, HOLD_ALWAYS);
	prog_add_target(scan, id, &prog.found);
	return *vec_push(progs) = xmemdup(&prog, sizeof(prog));
}

static int restart(struct entry *entry)
{
	int err = tracked_look(entry->prog->tracked);

	entry->first = entry->prog->tracked->totals;
	entry->first_paused = entry->prog->paused_runs;
	return err;
}

struct entry_prog *entries_add(struct entries *entries, struct entry_progs *progs,
			       struct prog_scan *scan, const struct prog_chain *chain, __u32 id)
{
	AUTO(prog_ids_clear) struct prog_ids callers = {};

	prog_chain_callers(chain, id, &callers);
	vec_for(caller, &callers) {
		struct entry entry = {};

		if (find(entries, *caller))
			continue;
		entry.prog = use(progs, scan, *caller);
		restart(&entry);
		*vec_push(entries) = entry;
	}
	return find(entries, id);
}

void entries_join(struct entries *entries, const struct entries *others)
{
	vec_for(other, others) {
		if (!entry_runs(other) || find(entries, other->prog->tracked->id))
			continue;
		other->prog->users++;
		*vec_push(entries) = *other;
	}
}

int entries_restart(struct entries *entries)
{
	int err = 0;

	vec_for(entry, entries)
		err = restart(entry) ?: err;
	return err;
}

void entries_clear(struct entries *entries, struct entry_progs *progs)
{
	vec_for(entry, entries) {
		struct entry_prog **at = progs->items;

		if (--entry->prog->users)
			continue;
		while (*at != entry->prog)
			at++;
		vec_erase(progs, at);
		tracker_remove(progs->tracker, entry->prog->tracked);
		targets_clear(&entry->prog->found);
		free(entry->prog);
	}
	vec_free(entries);
}
