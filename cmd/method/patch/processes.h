/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which process has which chunks of the shared memory, and who its threads are. The hook makes no
 * system call, so it knows only the ids that the injector and libc have left for it.
 */
#pragma once

#include "host/processes.h"
#include "method/patch/memory.h"

struct owned_chunk {
	__u32 index;
	__u32 described; /* how many of its cells have been looked at for keys to name */
};

struct known_thread {
	__u32 own_tid; /* in its namespace */
	pid_t tid; /* 0 if it has ended before that was known */
	char comm[PROCESS_NAME_SIZE];
	__u64 named_ns;
};

struct hooked_process {
	__u32 given_pid; /* the hook's pid and first thread, which tell it from other processes */
	__u32 first_tid;
	pid_t pid; /* 0 if unknown */
	__u32 own_pid; /* in its namespace; 0 if unknown */
	bool is_nested; /* its ids are those of another pid namespace */
	bool is_foreign; /* which is not known, so it stands for all that have this first thread */
	bool has_ended;
	bool is_retired; /* nothing more is needed of its chunks */
	__u64 records_end; /* once it has ended: its records all have lower numbers */
	char given_comm[PROCESS_NAME_SIZE];
	char comm[PROCESS_NAME_SIZE];
	VEC(struct owned_chunk) chunks;
	VEC(struct known_thread) threads; /* by `own_tid` */
};

struct hooked_list {
	const struct hook_memory *memory;
	pid_t root; /* the process that was patched first */
	char root_comm[PROCESS_NAME_SIZE];
	ino_t root_namespace; /* 0 if it is bpfprof's */
	bool has_foreign; /* so an id that cannot be looked up may be of that namespace too */
	VEC(struct hooked_process *) list; /* by `given_pid` and `first_tid` */
	struct hooked_process **of_chunk;
	__u32 chunks_seen; /* none from here on has ever been taken */
};

void hooked_open(struct hooked_list *processes, const struct hook_memory *memory, pid_t root);
/* Takes note of the chunks that have been taken. */
void hooked_update(struct hooked_list *processes);
/* The same, after setting `has_ended`: such a process's chunks are then all known, and final. */
void hooked_find_ended(struct hooked_list *processes);
/* Forgets the retired ones, and lets others have their chunks. */
void hooked_drop_retired(struct hooked_list *processes);
const struct known_thread *hooked_thread(struct hooked_process *process, __u32 own_tid,
					 __u64 now_ns);
void hooked_clear(struct hooked_list *processes);
