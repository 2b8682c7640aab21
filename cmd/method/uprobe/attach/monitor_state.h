/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the keeper's files share. monitor.c calls the others, linking.c calls readers.c and
 * children.c, and all of them call links.c. Every function here needs the lock.
 */
#pragma once

#include "base/thread.h"
#include "method/follow/follower.h"
#include "method/uprobe/attach/links.h"
#include "method/uprobe/attach/opens.h"
#include "uprobe.skel.h"

#define MONITOR_PERIOD_MS 250

/* Children that are found in /proc, because nothing holds them at their start. */
struct child_search {
	bool is_on;
	__u64 next_ns;
	__u64 forks; /* these have been looked for */
	__u64 execs;
	__s64 unfound; /* below 0 if a child was found before its fork was seen */
};

struct monitor {
	struct uprobes *uprobes;
	struct scope_status *status;
	pid_t owner; /* bpfprof */
	pid_t root; /* 0 for `pid all` */
	struct opens *opens;
	struct follower *follower;

	pthread_mutex_t lock; /* of what follows, against the follower */
	struct links links;
	struct child_search search;
	struct processes known; /* those that were there at the last look for readers */
	bool has_new_users; /* a member may have begun to run or to read a file */
	bool stopped;
};

/* linking.c: which kind of link each file gets. The first makes the first links. */
int linking_start(struct monitor *monitor);
/* Makes one change that the files' users call for, and returns whether there was any. */
bool linking_step(struct monitor *monitor);

/* file_events.c: takes the probes off for a writer, and wants them back if it changed nothing. */
int file_events_start(struct monitor *monitor);
void file_events_check(struct monitor *monitor);
/* Takes them off for good. */
void file_events_drop(struct monitor *monitor, struct probed_file *file);
/* In how many milliseconds the check is due. */
int file_events_timeout_ms(const struct monitor *monitor);
void file_events_stop(struct monitor *monitor);

/* readers.c: keeps each marked file's `readers` and `starting`. The first looks through /proc. */
void readers_find(struct monitor *monitor);
void readers_take_events(struct monitor *monitor);
/* Forgets those that are done. */
void readers_review(struct monitor *monitor);

/* children.c: while new children need links, they are held by ptrace, or else found in /proc. */
void children_follow(struct monitor *monitor);
void children_let_go(struct monitor *monitor);
/* Searches if that is due or `now` is set. Returns in how many milliseconds it is due next. */
int children_search(struct monitor *monitor, bool now);
/* Counts the children that no search has looked for as missed. */
void children_count_missed(struct monitor *monitor);
