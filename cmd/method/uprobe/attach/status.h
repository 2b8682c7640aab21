/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the keeper tells bpfprof unasked, in memory that they share. Only the keeper writes it. */
#pragma once

#include "host/processes.h"
#include "target/func/binary_guard.h"

enum linking {
	LINKS_NONE, /* not yet, or no longer */
	LINKS_UNTIED, /* one link for the file; with a family, its program ignores outsiders */
	LINKS_EACH, /* a link for each process */
};

struct file_status {
	enum linking linking;
	bool is_marked; /* whoever opens it waits for the keeper */
	enum binary_change change;
	__u64 changed_ns; /* CLOCK_MONOTONIC */
	__u64 unprobed_ns; /* for writers that changed nothing, while it may have been run */
	pid_t reader; /* the last one for which it lost its untied link, or 0 */
	char reader_name[PROCESS_NAME_SIZE];
	bool had_static_reader; /* which may have loaded it unseen */
	pid_t static_loader; /* the last one that was seen to, and so has no probes; or 0 */
	unsigned int hidden_readers; /* outside our pid namespace, and let in under `pid all` */
};

struct scope_status {
	size_t backlog; /* links that are not closed yet */
	__u64 held_ns;
	__u64 cpu_ns; /* of the keeper, and of the processes that make and close its links */
	size_t max_linked; /* processes that had links of their own at one time */
	size_t failed; /* members that could not be probed */
	int failed_err;
	int follow_err; /* why COMMAND cannot be traced */
	__u64 late; /* processes that were probed only once noticed */
	__u64 missed; /* those that had ended by then */
	struct file_status files[]; /* as uprobes->ranges */
};
