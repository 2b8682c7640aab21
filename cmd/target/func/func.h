/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* FUNC selectors to targets, each with a plan of where it can safely be probed. */
#pragma once

#include "cli/args.h"
#include "branch_test.h"
#include "target/func/binary.h"
#include "target/target.h"

/* How the kernel runs a probed instruction, which decides what the probe costs. */
enum insn_class {
	INSN_STEPPED, /* out of line, with a second trap */
	INSN_EMULATED, /* x86-64: push, relative branches, 0x90; arm64: branches, adr, literals */
	INSN_NOP, /* a long nop, or arm64's: stepped by older kernels, emulated by newer ones */
	INSN_RET, /* stepped on x86-64, emulated on arm64 */
	INSN_CLASSES,
};

enum site_kind {
	SITE_RET,
	SITE_JUMP, /* a jump that is not followed: the call ends here, if it is taken */
	SITE_AGAIN, /* a branch, perhaps conditional, back to the entry probe */
};

/*
 * A SITE_RET or SITE_JUMP ends a call only if the stack pointer there is the one at that call's
 * entry. Through tail jumps, a site can belong to many plans, with either kind, and can be the
 * entry of its own plan or of another. At such an offset the entry comes first.
 */
struct site {
	__u64 offset; /* in the file */
	enum site_kind kind;
	enum insn_class insn_class;
	bool starts_function; /* a `ret` that is all of the function that was jumped to */
	bool conditional;
	bool runs_on; /* the call ends where its condition does not hold */
	struct branch_test test; /* where it is conditional */
};

/* A probed instruction of a span, or a place of a USDT probe. */
struct span_point {
	struct binary *binary; /* held */
	__u64 offset;
	__u64 function; /* the address of the one that it lies in, or 0 */
	__u64 semaphore; /* the file offset of a USDT probe's, or 0 */
	enum insn_class insn_class;
	bool is_end;
	bool is_usdt;
	bool goroutine;
	__u32 place; /* SPAN_PLACE() */
	struct arg_places places;
};

/* The `detail` of a target that is user code. With `error` set on the target, only `binary` is
 * valid. */
struct func_plan {
	struct binary *binary;
	__u64 size; /* of its code from target->offset on; 0 if unknown */

	/*
	 * The entry probe's file offset. It lies `skipped` instructions past the function's start
	 * (target->offset) where that starts with endbr64 and push, with VEX or EVEX instructions
	 * or with Go's stack check. The stack pointer there is always the one at the start. A Go
	 * function that grows its stack restarts before the probe, so it is seen once.
	 */
	__u64 entry;
	unsigned int skipped;
	enum insn_class entry_class;
	const char *no_uprobe; /* why only a patch can be there, or NULL */
	/*
	 * Where the entry has to be stepped: a later instruction that the kernel emulates, and that
	 * each call passes exactly once. It serves for counting alone. 0 if there is none.
	 */
	__u64 count_point;
	bool not_called; /* it may have no return address for the kernel's return probe to replace
			  */
	bool entry_calls; /* the probed instruction is a call */

	/*
	 * The function branches back to its entry probe, so a hit with the stack pointer of an open
	 * call of it is no new call. Its sites are then there even if no exits were asked for. The
	 * SITE_AGAIN ones tell such a hit from a new call after one that never returned.
	 */
	bool loops;
	bool goroutine; /* Go code: r14 or x28 holds the goroutine, and the stack may move */

	VEC(struct site) sites; /* by offset; empty for a function that never returns */
	char *count_only; /* why its exits cannot be probed, or NULL; it then has no sites */
	struct arg_places places;

	/*
	 * A span has these in place of sites, and its `entry` is the first of them. It `loops` if
	 * its first line is split into parts.
	 */
	VEC(struct span_point) points;
	size_t usdt_arg_count; /* of a USDT probe */
	bool in_one_function; /* a span's points are two lines of one function */
};

struct func_query {
	const struct func_selector *selectors;
	size_t count;
	const char *const *excepts; /* patterns for functions to leave out */
	size_t except_count;
	const struct span_selector *spans;
	size_t span_count;
	struct arg_specs args; /* that the probes are to read */
	pid_t pid; /* use the files that this process maps; or 0 */
	const char *command_path; /* COMMAND's executable, or NULL */
	char *const *command_argv; /* with command_path: COMMAND's words, for messages */
	bool pid_all; /* a shared library needs neither of those two */
	bool exits; /* false for `runs` alone and for `exit fast` */
	bool no_probes; /* a function's plan then has only `binary` */
	bool lists_usdt; /* a GLOB that begins with % selects USDT probes, and is no error */
	bool all_has_usdt; /* and so does a GLOB that is only a star */
};

/*
 * Appends a target for each function and span, with its notes (`count_only` and
 * `excludes_tail_call` only where exits were asked for). Fails, logged, if a selector matches
 * nothing. Runs no code of theirs.
 */
int func_resolve(const struct func_query *query, struct targets *targets);

/* For the functions and spans that the command line names. */
struct func_query func_query_of(const struct target_query *query);

extern const struct target_kind func_kind;

static inline const struct func_plan *func_plan(const struct target *target)
{
	return target->detail;
}
