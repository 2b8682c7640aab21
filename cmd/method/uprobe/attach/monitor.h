/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the keeper does: its loop, and the requests that scope.c can make of it. */
#pragma once

#include "method/follow/keeper.h"
#include "method/uprobe/attach/status.h"
#include "method/uprobe/state.h"

struct monitor_setup {
	struct uprobes *uprobes;
	struct scope_status *status;
	pid_t root; /* 0 for `pid all` */
};

/* For monitor_replace(). */
struct replacement {
	size_t link_group;
	struct point_range points; /* its own `picks` mean nothing to the keeper */
	__u32 picks[];
};

/* The descriptors that it needs. */
void monitor_list_fds(const struct uprobes *uprobes, struct fds *fds);
/* `context` is a struct monitor_setup. It returns when the socket has closed, with all probes off.
 */
void monitor_run(void *context, int socket);

keeper_request monitor_attach; /* the first request */
keeper_request monitor_start; /* what was forked before is no gap in the result */
keeper_request monitor_sync; /* returns once the status is up to date */
keeper_request monitor_replace;
keeper_request monitor_empty; /* __u32s: a count, and so many link groups */
keeper_request monitor_list_members;
keeper_request monitor_list_linked;
struct link_query {
	size_t file;
	pid_t pid;
};
keeper_request monitor_has_link; /* takes a link_query */
keeper_request monitor_stamp_files; /* returns a hash of what the changed files' paths name */
keeper_request monitor_drop_file; /* takes its index, a size_t */
keeper_request monitor_has_waiting_tracee;
keeper_request monitor_stop;
