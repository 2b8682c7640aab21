/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Puts the probes into the processes whose calls count, as those come and go, and takes them out of
 * a file that is about to change. The keeper does that; these functions are for bpfprof's main
 * thread.
 */
#pragma once

#include "method/uprobe/state.h"
#include "target/func/binary_guard.h"

/* Sets uprobes->scope, which is to be freed even after a failure. */
int scope_open(struct uprobes *uprobes);
/* What was forked before this is no gap in the result. */
void scope_start(struct scope *scope);
/* Logs what has happened since the last call. */
int scope_service(struct scope *scope);
/* Fails, and logs once, if the probes have gone with the keeper. */
int scope_check_keeper(struct scope *scope);
void scope_add_notes(struct scope *scope, struct notes *notes);
/* Begins to remove the probes. */
void scope_stop(struct scope *scope);
/* Returns once they are off. */
void scope_free(struct scope *scope);

/* As links_replace(). Nothing is logged. */
int scope_replace(struct scope *scope, size_t link_group, const struct point_range *points);
/* Leaves those link groups with no points. */
void scope_empty(struct scope *scope, const struct indices *link_groups);
/* How many links are still being closed. */
size_t scope_backlog(const struct scope *scope);
/* The CPU time of the keeper, which bpfprof's own clock lacks. */
__u64 scope_keeper_cpu_ns(const struct scope *scope);
/* All processes of the family, known or not. It reads all of /proc. */
void scope_list_processes(struct scope *scope, struct pids *pids);
/* How many processes the family has started. */
__u64 scope_forks(const struct scope *scope);

/* The processes that have links of their own. Returns the most that there have been. */
size_t scope_list_linked(struct scope *scope, struct pids *pids);
/* Whether a link for that file of uprobes->ranges reaches the process now. */
bool scope_has_link(struct scope *scope, size_t file, pid_t pid);
/* Whether a static program, which has no probes while it reads that file, may have run it. */
bool scope_had_static_reader(const struct scope *scope, size_t file);
/* How long descendants of COMMAND have waited for their probes, in all. */
__u64 scope_held_ns(struct scope *scope);
/*
 * The CPU time of the family since the start, or with `pid all` the machine's. It lacks processes
 * that have ended without one of the family waiting for them. It reads all of /proc if a
 * process has begun or ended.
 */
__u64 scope_cpu_ns(struct scope *scope);

/* 0 while no probed file has changed. Then it changes along with what their paths name. */
__u64 scope_change_stamp(struct scope *scope);
/* Whether that very file has probes here, or for NULL, whether any has. */
bool scope_probes_file(struct scope *scope, const struct binary *binary);
/* Takes the probes off that very file, if it has any. */
void scope_drop_file(struct scope *scope, const struct binary *binary);
