/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The processes that /proc shows. Nothing is logged, and any thread may call. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/vec.h"

/* The inode of /proc/PID/ns/pid outside any container: the kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NS 0xEFFFFFFCU

#define PROCESS_NAME_SIZE 16

struct process {
	pid_t pid;
	pid_t parent;
	char state; /* as ps shows it */
	bool marked;
	unsigned int threads;
	__u64 start_ticks; /* since boot */
	__u64 reaped_cpu_ns; /* of the children that it has waited for, and theirs */
};

/* By pid. */
struct processes {
	struct process *items;
	size_t count;
	size_t room;
};

struct pids {
	pid_t *items;
	size_t count;
	size_t room;
};

bool pids_have(const struct pids *pids, pid_t pid);
bool in_initial_pid_namespace(void);

/* Its comm, or "" if it is gone. */
void process_name(pid_t pid, char name[static PROCESS_NAME_SIZE]);
/* Parses a line of /proc/PID/stat. */
bool process_parse(const char *stat, struct process *process);
/* False if it is gone. `pid` may be a thread's id. */
bool process_read(pid_t pid, struct process *process);
/* Whether only its status is left. The first thread alone may have ended before the others. */
bool process_has_ended(const struct process *process);
/* The CPU time of all its threads, or 0 if it is gone. */
__u64 process_cpu_ns(pid_t pid);
/* A field of /proc/PID/status, or 0. */
long process_read_number(pid_t pid, const char *key);
/* The id that a thread has in its own pid namespace, or 0. */
pid_t process_own_id(pid_t tid);
/* The thread that traces it, or 0. */
pid_t process_tracer(pid_t pid);
bool process_ignores_signal(pid_t pid, int signal);
bool process_has_shadow_stack(pid_t pid);
bool process_has_seccomp(pid_t pid);
void process_list_threads(pid_t pid, struct pids *threads);

/* Fills an empty list with all processes but the kernel's threads. */
int processes_list(struct processes *all);
/* NULL if it is not in the list. */
struct process *processes_find(const struct processes *all, pid_t pid);
void processes_mark(struct processes *all, pid_t pid);
/* Marks the descendants of those that are marked, except for bpfprof and its own. */
void processes_mark_descendants(struct processes *all);
/* The same from another process, which names bpfprof. */
void processes_mark_descendants_but(struct processes *all, pid_t self);
void processes_clear(struct processes *all);
/* Appends `pid` and its descendants; or for 0, every process but bpfprof. */
void processes_list_family(pid_t pid, struct pids *pids);

/* The time that all CPUs together have spent on anything since boot. */
__u64 machine_busy_ns(void);
