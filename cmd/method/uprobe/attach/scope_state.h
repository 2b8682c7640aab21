/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What scope.c shares with its two threads. */
#pragma once

#include <semaphore.h>

#include "base/thread.h"
#include "method/uprobe/attach/follower.h"
#include "method/uprobe/attach/links.h"
#include "uprobe.skel.h"

#define MONITOR_PERIOD_MS 250

/* Children that are found by searching /proc, because nothing holds them at their start. */
struct late_children {
	bool searching;
	__u64 next_search_ns;
	__u64 forks_before; /* these need not be found */
	__u64 forks_searched; /* these have been looked for */
	size_t found;
};

struct scope {
	struct uprobes *uprobes;
	pid_t root; /* 0 for `pid all` */
	__u64 started_ns;
	__u64 start_cpu_ns;
	struct follower *follower;
	struct ring_buffer *wake_ups;
	int sigio_fd;
	int job_control_fd;
	pthread_t monitor;
	pid_t monitor_tid;
	sem_t monitor_ready;

	pthread_mutex_t lock; /* of what follows, against the monitor and the follower */
	struct links links;
	struct late_children late;
	bool attached;
	bool stopped;
	bool ending;
	__u64 held_ns;
};

/* children.c: sees to it that new children get links. An error says why they will be late. */
int children_follow(struct scope *scope);
/* These two need the lock. The first returns in how many milliseconds it wants to run again. */
int children_search(struct scope *scope);
void children_add_notes(const struct scope *scope, struct notes *notes);

/* monitor.c: nothing is logged. The second needs the lock. */
int monitor_start(struct scope *scope);
void monitor_check_files(struct scope *scope);
