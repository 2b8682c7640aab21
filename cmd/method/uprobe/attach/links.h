/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which links each probed file has. A link that is tied to a process does not follow its children,
 * and every hit passes the links of all the others. A link that is tied to none makes every process
 * that runs the file trap. So a file gets one untied link for as long as only the family runs it,
 * and otherwise a link for each process. Nothing is logged, and the caller keeps threads apart.
 */
#pragma once

#include "method/uprobe/attach/family.h"
#include "method/uprobe/state.h"
#include "target/func/binary_guard.h"

enum linking {
	LINKS_NONE, /* not yet, or no longer */
	LINKS_EVERYBODY, /* `pid all` */
	LINKS_FAMILY, /* one link, whose program ignores outsiders */
	LINKS_EACH,
};

struct probed_file {
	const struct point_range *range;
	enum linking linking;
	struct binary_guard guard;
	enum binary_change change;
	enum binary_change logged;
	__u64 changed_ns; /* CLOCK_MONOTONIC */
};

struct links {
	struct uprobes *uprobes;
	VEC(struct probed_file) files;
	struct fds *untied; /* by bundle: the links that are tied to no process */
	struct family family;
	size_t failed; /* members that could not be probed */
	int failed_err;
};

void links_init(struct links *links, struct uprobes *uprobes);
/* The first file that is linked in that way, or NULL. */
const struct probed_file *links_find(const struct links *links, enum linking linking);
/* Probes a file that has no links. Only the first member's failure is an error. */
int links_attach_file(struct links *links, struct probed_file *file, enum linking linking);
/*
 * Gives the bundle those points in place of its own. One that is in both is never without a probe.
 */
int links_replace(struct links *links, size_t bundle, const struct point_range *points);
/* Makes the process a member, with its links. Returns whether it is a new one. */
bool links_add_process(struct links *links, pid_t pid);
/* Does that for all descendants that /proc shows, and returns how many were new. */
size_t links_add_descendants(struct links *links);
/*
 * The two halves of going over from LINKS_FAMILY to LINKS_EACH. In between, a process that is no
 * member yet still counts through the family's link.
 */
void links_begin_handover(struct links *links);
void links_end_handover(struct links *links);
/* Returns once the file has no probe left in the kernel, and then lets its writers in. */
void links_drop_file(struct links *links, struct probed_file *file);
/* Hands every link to the closer. */
void links_close(struct links *links);
void links_clear(struct links *links);
