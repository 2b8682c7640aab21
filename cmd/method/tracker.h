/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Knows which BPF programs are still loaded, and the kernel's counts of their runs.
 *
 * The kernel sends no word when an owner drops a program, and whatever bpfprof holds keeps it
 * loaded. So a descriptor is closed now and then and the program is looked up again. Where links
 * hold it, which cannot come off without a gap, its reference count tells.
 */
#pragma once

#include "target/prog/prog.h"

enum hold {
	HOLD_NEVER,
	HOLD_WHILE_BUSY, /* so that its last runs can be read after its owner has dropped it */
	HOLD_ALWAYS, /* so that no other code can take its addresses while samples of it wait */
};

/* These grow only while run-time statistics are on. */
struct prog_totals {
	__u64 runs;
	__u64 time_ns;
	__u64 skipped;
};

/* One method's interest in one program. */
struct tracked {
	__u32 id;
	const struct target *target; /* NULL for a program that is no target */
	enum hold hold;
	struct prog_totals totals; /* not kept with HOLD_NEVER */
	bool gone; /* or it will be, as soon as `links` are closed */
	bool ended_unseen; /* it went while it was not held, so `totals` may be short */

	/* A method that has links on the program keeps these two up to date. */
	__u32 links;
	__u64 active_ns; /* when it last ran; a dropped program does not */
	bool needs_gap; /* only taking the links off can tell; see tracked_look() */

	int fd;
	bool looked_dropped;
};

struct tracker {
	VEC(struct tracked *) progs;
	bool sorted;
	bool frozen;
	__u64 polled_ns;
	__u64 renewed_ns;
	struct refs_bpf *refs;
	bool refs_tried;
};

/* The result lasts until it is removed, and `target` must too. */
struct tracked *tracker_add(struct tracker *tracker, __u32 id, const struct target *target,
			    enum hold hold);
void tracker_remove(struct tracker *tracker, struct tracked *tracked);
/* Whether this process has fentry probes on the program. */
bool tracker_is_probed(const struct tracker *tracker, __u32 id);
/* Brings one program up to date. */
int tracked_look(struct tracked *tracked);
int prog_read_totals(int fd, struct prog_totals *totals);

/* Does the looking that is due. Call often, and only just after samples have been drained. */
int tracker_service(struct tracker *tracker);
/* Brings all totals up to date. With `freeze`, for the last time. */
int tracker_read(struct tracker *tracker, bool freeze);
/* Once the methods have stopped: lets go of all, and sees which programs went with that. */
void tracker_let_go(struct tracker *tracker);
void tracker_clear(struct tracker *tracker);
