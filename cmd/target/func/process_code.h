/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How the code in a process's memory differs from its files. Nothing is logged. */
#pragma once

#include "target/func/process_files.h"

#ifdef __x86_64__
#define BREAKPOINT "\xcc" /* int3 */
#else
#define BREAKPOINT "\xa0\x00\x20\xd4" /* brk #5 */
#endif
#define BREAKPOINT_SIZE (sizeof(BREAKPOINT) - 1)

struct process_code {
	struct mappings mappings; /* all of them */
	int mem_fd;
};

/* One breakpoint, or a run of other bytes that are not the file's. */
struct code_change {
	__u64 offset;
	__u64 size;
	bool is_breakpoint;
};

/* A part of a file's code, where the process runs it. */
struct code_copy {
	__u64 offset;
	__u64 size;
	__u64 address;
	bool is_moved; /* the memory is no longer a mapping of the file; it has no `changes` */
	bool is_writable;
	VEC(struct code_change) changes; /* by offset */
};

struct code_copies {
	struct code_copy *items;
	size_t count;
	size_t room;
};

/* -ESRCH if the process is gone. It is to be cleared even after a failure. */
int process_code_open(struct process_code *code, pid_t pid, int mode);
void process_code_clear(struct process_code *code);
/* Appends one mapping of `binary`, unless it has gone meanwhile. */
void process_code_compare(const struct process_code *code, const struct mapping *mapping,
			  const struct binary *binary, struct code_copies *copies);
/* Appends all the code that the process has of `binary`. */
void process_code_find(const struct process_code *code, const struct binary *binary,
		       struct code_copies *copies);
void code_copies_clear(struct code_copies *copies);
/* The first change that overlaps those bytes, or NULL. */
const struct code_change *code_copy_change_at(const struct code_copy *copy, __u64 offset,
					      __u64 size);

/*
 * For each page, whether the process has a copy of its own, as a breakpoint makes. NULL if that
 * cannot be told. The caller frees it.
 */
bool *mapping_private_pages(const struct mapping *mapping);
