/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The part of a thread's stack that lies inside a traced call. */
#pragma once

#include "observer/inside/history.h"
#include "result/record.h"
#include "target/stack/stacks.h"

/* `chain` is a sample's call chain, and `user` where its registers begin. */
struct thread_event stack_event(__u64 time_ns, const __u64 *chain, const __u64 *user);

/*
 * Appends the frames from the innermost out to the traced function, which is left out. False, with
 * nothing appended, if the stack is not inside it. If `callers` is empty and the stack shows them,
 * it gets them.
 */
bool frames_inside(struct stacks *stacks, const struct record *record,
		   const struct thread_event *event, struct stack_frames *frames,
		   struct stack_frames *callers);
