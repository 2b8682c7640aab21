/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The groups of the cgroup2 hierarchy, which is the one that BPF knows. Nothing is logged. */
#pragma once

#include <linux/types.h>
#include <sys/types.h>

#include "base/vec.h"

struct cgroup {
	__u64 id;
	char *path; /* from the mount point, which is "/" */
};

/* By ascending id. */
struct cgroups {
	struct cgroup *items;
	size_t count;
	size_t room;
	char *mount; /* NULL if the hierarchy is not mounted */
};

/* Adds those that exist now. Those that have been removed stay in the list. */
void cgroups_update(struct cgroups *cgroups);
/* NULL for an id that was never seen. */
const char *cgroups_path(const struct cgroups *cgroups, __u64 id);
void cgroups_clear(struct cgroups *cgroups);

bool cgroups_are_mounted(void);
/* The path of a process's group from the mount point, for the caller to free; or NULL. */
char *cgroup_of_process(pid_t pid);
/* Whether perf's samples name groups of this hierarchy, and not those of an old one. */
bool cgroups_serve_perf(void);
