/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From what the kernel has copied of a stack to the names of its functions. Nothing is logged. */
#pragma once

#include <linux/perf_event.h>

#include "arg_abi.h"
#include "host/ksyms.h"
#include "target/stack/code_files.h"

#define STACK_MAX_FRAMES 256
/* The names of frames that are no function. */
#define STACK_TRUNCATED "(truncated)"
#define STACK_JIT "(anonymous code)"

/* Where the thread was when its registers were taken. */
enum stack_start {
	START_AT_RET, /* about to leave a function, which is not shown */
	START_RETURNED, /* just after that */
	START_INSIDE, /* anywhere in a function, which is the first frame */
};

struct user_stack {
	pid_t pid;
	__u64 time_ns;
	enum stack_start start;
	const __u64 *registers; /* those of STACK_REGISTER_MASK, as perf orders them */
	const char *bytes; /* from the stack pointer upwards */
	size_t size;
	const struct stack_rest *rest; /* or NULL */
	/* Code without unwind rules, as a JIT compiler makes it, is taken to keep frame pointers.
	 */
	bool trusts_frame_pointers;
};

#ifdef __x86_64__
#define STACK_REGISTER_MASK 0xff01ffULL
#else
#define STACK_REGISTER_MASK 0x1ffffffffULL
#endif

struct stacks {
	struct spaces spaces;
	struct code_files files;
	struct ksyms ksyms;
	bool has_read_ksyms;
};

/*
 * Takes the registers and the copy from where a perf sample has them. False if they are not those
 * of a 64-bit process: a thread of the kernel has none.
 */
bool user_stack_parse(struct user_stack *stack, const __u64 *words);

/* `place` is NULL for code that is in no file. False ends the walk. */
typedef bool frame_visitor(void *context, const struct code_place *place);
/* Goes from the innermost frame outwards. Returns whether it came to the thread's first. */
bool stacks_walk_user(struct stacks *stacks, const struct user_stack *stack, frame_visitor *visit,
		      void *context);
/* For a visitor: appends the place's frames, unless there are too many already. */
bool stacks_add_place(struct stacks *stacks, const struct code_place *place,
		      struct stack_frames *frames);

/* Both append frames from the innermost outwards. One that ends early ends in "(truncated)". */
void stacks_add_user(struct stacks *stacks, const struct user_stack *stack,
		     struct stack_frames *frames);
/* `addresses` were taken in an fentry or fexit probe, whose own frames are left out. */
void stacks_add_kernel(struct stacks *stacks, const __u64 *addresses, size_t count,
		       struct stack_frames *frames);
/* A return address, named "function+0xOFFSET". The name is NULL if nothing is known. */
struct stack_frame stacks_user_caller(struct stacks *stacks, pid_t pid, __u64 time_ns,
				      const struct user_caller *caller);
/* The same for the first of a kernel stack's frames. */
struct stack_frame stacks_kernel_caller(struct stacks *stacks, const __u64 *addresses,
					size_t count);
void stacks_clear(struct stacks *stacks);
