/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Probes without a trap. A few instructions around each probed one are moved to a trampoline, and a
 * jump takes their place. The trampoline calls a stub of the hook just before the probed
 * instruction. This reads a file and makes bytes: it touches no process.
 *
 * A stub keeps every register and the flags, and is called like this:
 *
 *   x86-64                          arm64
 *   lea  -128(%rsp), %rsp           stp  x16, x30, [sp, #-16]!
 *   push $cookie                    mov  w16, #cookie
 *   call stub   (ends: ret $136)    bl   stub
 *                                   ldp  x16, x30, [sp], #16
 */
#pragma once

#include "hook_abi.h"
#include "target/func/binary.h"

/* Points at one instruction call their stubs in the order of the list, those with `if_taken` last.
 */
struct patch_point {
	__u64 offset; /* of the instruction, in the file */
	__u64 function; /* the offset of the start of a function whose plan has this point */
	__u32 cookie; /* below 2^31 */
	enum hook_stub stub; /* STUB_NONE: it calls nothing, and needs no patch */
	bool if_taken; /* the instruction is a conditional branch: call only where it is taken */
	const char *refusal; /* set by the planner: a literal that says why it cannot be patched */
};

struct patch_points {
	struct patch_point *items; /* by offset */
	size_t count;
	size_t room;
};

/* Where things lie in one process. */
struct patch_layout {
	__u64 bias; /* added to the addresses that the file was linked at */
	__u64 trampolines; /* within PATCH_REACH of all of the file's code, as the stubs are */
	__u64 stubs[HOOK_STUBS];
};

#ifdef __x86_64__
#define PATCH_REACH (1ULL << 31)
#else
#define PATCH_REACH (1ULL << 27)
#endif
#define PATCH_MAX_EDIT 32

/* Bytes of the file's code that are replaced. */
struct code_edit {
	__u64 address; /* in the process */
	__u64 offset; /* in the file */
	__u32 size;
	__u8 bytes[PATCH_MAX_EDIT];
};

struct patch_code {
	VEC(struct code_edit) edits; /* by address; none overlap */
	VEC(__u8) trampolines; /* at most patch_plan_size() */
};

struct patch_plan;

/*
 * Takes no notice of `stub` and `cookie`, which the caller may change until it emits. `points` and
 * `binary` must outlive the plan, which keeps no mapping of the file. `pid` is as for image_open().
 * Fails, logged, only if the file cannot be read.
 */
int patch_plan_new(struct binary *binary, pid_t pid, struct patch_points *points,
		   struct patch_plan **out);
void patch_plan_free(struct patch_plan *plan);
DEFINE_CLEANUP(struct patch_plan *, patch_plan_free)

size_t patch_plan_size(const struct patch_plan *plan);
/* It changes nothing in the plan, so any thread may call it. False if something is out of reach. */
bool patch_emit(const struct patch_plan *plan, const struct patch_layout *layout,
		struct patch_code *code);
void patch_code_clear(struct patch_code *code);

/* Where a thread that stands at `pc` has to go on once the edits are made; mostly `pc` itself. */
__u64 patch_pc_in(const struct patch_plan *plan, const struct patch_layout *layout, __u64 pc);
/* The same, once they are undone, for a `pc` in the file's code. The trampolines work without them.
 */
__u64 patch_pc_out(const struct patch_plan *plan, const struct patch_layout *layout, __u64 pc);
