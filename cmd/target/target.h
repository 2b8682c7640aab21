/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Something whose runs are measured. */
#pragma once

#include <linux/types.h>

#include "base/note.h"
#include "target/attach_info.h"
#include "target/kind.h"

/* One program's part of the time in the slow path of system calls. */
struct syscall_cost {
	double shared_ns;
	double alone_ns; /* if its owner were the only one */
};

/* It owns its strings. Those that do not apply to its kind are NULL. */
struct target {
	const struct target_kind *kind;
	__u32 index; /* its place in its list */
	char *name; /* whole and demangled */
	bool named; /* asked for exactly, so shown even if it never runs */
	bool alternative; /* one of several implementations of its name, of which most stay idle */
	struct notes notes; /* what holds for it under any method */
	char *error; /* why it must not be probed at all */

	__u32 id; /* 0 for a program in a file */
	char tag[17];
	char *type;
	const char *verdict_type; /* a literal: whose verdicts it returns, if not its own */
	char *prog; /* a subprogram's program */
	const struct attach_info *attach_info; /* of a loaded program or an owner; in `detail` */
	struct syscall_cost syscall_cost; /* since the run began */
	__u32 programs; /* how many an owner has */
	__u32 extends; /* the id of the program in which this freplace program runs */
	bool late; /* it was found after the run had begun */

	char *symbol;
	/* A function's file, or module, or the object file of a benchmarked program. */
	char *binary;
	char *build_id;
	char *source; /* the source file, where it tells two functions of one name apart */
	__u64 offset;
	struct arg_places *arg_places; /* in `detail`, where arguments can have names */

	/* What methods need to probe it; the resolver that made the target defines the type. */
	void *detail;
	void (*detail_free)(void *detail);
};

/* Owns its targets, which never move. */
struct targets {
	struct target **items;
	size_t count;
	size_t room;
};

struct target *targets_add(struct targets *targets, const struct target_kind *kind,
			   const char *name);
void targets_clear(struct targets *targets);
/*
 * Where a function's name ends in what tells it from other instances of one generic function:
 * Rust's "::h" and a hash, "#1/2", or that of a compiler's whole clone. NULL if it does not.
 */
const char *target_instance_suffix(const struct target *target);
/* What a return value means for this type of program ("XDP_DROP"), or NULL. */
const char *target_verdict(const struct target *target, __s64 ret);
