/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which processes hold programs, links, perf events and maps open. Nothing is logged. */
#pragma once

#include "target/attach_info.h"

struct holder {
	__u32 id; /* of a program or a map */
	pid_t pid;
	int fd;
};

struct holder_list {
	struct holder *items;
	size_t count;
	size_t room;
};

/* All zeroes is one that has not looked yet. Every bpfprof is left out, since it owns nothing. */
struct holders {
	bool walked;
	bool knows_map_ids;
	struct holder_list progs; /* by a descriptor of their own, of a link or of a perf event */
	struct holder_list maps;
	struct holder_list events; /* the perf events that have a program, with its id */
};

/* Reads the descriptors of all processes, unless it has done so. */
void holders_walk(struct holders *holders);
/* These give the lowest pid, or 0. */
pid_t holders_of_prog(struct holders *holders, __u32 id);
pid_t holders_of_map(struct holders *holders, __u32 id);
void holders_clear(struct holders *holders);

/* Whether the process has a descriptor whose link in /proc begins so, as with "socket:". */
bool process_holds(pid_t pid, const char *prefix);
