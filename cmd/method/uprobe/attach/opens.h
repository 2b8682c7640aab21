/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Makes whoever opens a file wait, through fanotify's permission events. It is for the keeper.
 *
 * Whoever answers such events must never open a marked file, and overlayfs does so even in close().
 * A process that exits closes all its descriptors before it releases any, so it would wait for its
 * own group for good. The group therefore belongs to a thread that has a descriptor table of its
 * own, without any probed file. That thread waits for nothing else, and lets bpfprof in by itself.
 */
#pragma once

#include "base/vec.h"
#include "target/func/binary.h"

enum open_kind {
	OPEN_READ, /* it waits for opens_allow() */
	OPEN_WRITE, /* likewise, but it cannot map the file */
	OPEN_START, /* by execve() or the dynamic loader; it waits under opens_hold_starts() */
	OPEN_CLOSED,
};

struct open_event {
	enum open_kind kind;
	size_t file;
	pid_t tid; /* 0 outside our pid namespace */
};

struct open_events {
	struct open_event *items;
	size_t count;
	size_t room;
};

struct opens;

/* For files numbered below `count`. The threads of `owner` are let in at once. */
struct opens *opens_new(size_t count, pid_t owner);
/* Readable while there are events to take. */
int opens_fd(const struct opens *opens);
/* Whether every open of the file is seen from now on. */
bool opens_mark(struct opens *opens, size_t file, const struct binary *binary);
void opens_unmark(struct opens *opens, size_t file);
/* Appends the new events, in their order. */
void opens_take(struct opens *opens, struct open_events *events);
/* Lets in all that have been taken. */
void opens_allow(struct opens *opens);
/* Ending that lets in those that wait. */
void opens_hold_starts(struct opens *opens, bool holds);
/* Lets everybody in. */
void opens_free(struct opens *opens);
