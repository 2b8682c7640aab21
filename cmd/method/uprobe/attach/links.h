/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The links of each probed file. One that is tied to a process does not follow its children, and
 * every hit passes the links of all the others. One that is tied to none puts its breakpoints into
 * every private mapping of the file. It is for the keeper, and the caller keeps threads apart.
 */
#pragma once

#include "method/uprobe/attach/family.h"
#include "method/uprobe/attach/status.h"
#include "method/uprobe/state.h"

/* A process that has the file open or mapped without running it. */
struct reader {
	pid_t pid;
	pid_t opener; /* its thread that may still be in open(), or 0 */
	bool is_static;
};

struct probed_file {
	const struct point_range *range;
	const struct binary *binary;
	struct file_status *status;
	struct binary_guard guard;
	bool wants_links;
	bool may_untie; /* whenever it has no readers */
	VEC(struct reader) readers;
	struct pids starting; /* they have opened it to run it, which /proc may not show yet */
	__u64 awaited_ns; /* since when it is without probes for a writer; or 0 */
	bool may_have_run; /* since then */
};

struct links {
	struct uprobes *uprobes;
	struct scope_status *status;
	VEC(struct probed_file) files;
	struct fds *untied; /* by link group */
	__u32 **picks; /* by link group: the keeper's copy, or NULL */
	struct family family;
	__u32 handovers;
};

void links_init(struct links *links, struct uprobes *uprobes, struct scope_status *status);
/* The first file that is linked in that way, or NULL. */
const struct probed_file *links_find(const struct links *links, enum linking linking);
/* Adds links of that kind to those that it has. Of the members, only the first's failure counts. */
int links_attach_file(struct links *links, struct probed_file *file, enum linking linking);
/*
 * Gives the link group those points in place of its own. One that is in both is never without a
 * probe.
 */
int links_replace(struct links *links, size_t link_group, const struct point_range *points);
/* Makes the process a member, with its links. Returns whether it is a new one. */
bool links_add_process(struct links *links, pid_t pid);
/* Does that for all descendants that /proc shows, and returns how many were new. */
size_t links_add_descendants(struct links *links);
/* Gives links to a member that has begun to run a file, and takes them from one that reads it. */
int links_update_member(struct links *links, const struct member *member);
void links_list_linked(const struct links *links, struct pids *pids);
/*
 * Files go over to that kind of link by links_attach_file() between these two. A hit counts once
 * meanwhile, although it may run both kinds. The second returns once the earlier links are gone.
 */
void links_begin_handover(struct links *links, enum linking linking);
void links_end_handover(struct links *links);
/* Returns once the file has no probe left in the kernel. */
void links_drop_file(struct links *links, struct probed_file *file);
/* Hands every link to the closer. */
void links_close(struct links *links);
