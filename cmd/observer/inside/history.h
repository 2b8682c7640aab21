/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What threads have done lately. Nobody knows which have a traced call open, so all is kept until
 * memory runs short. Then the longest lists lose their oldest events, and a thread that has been
 * asleep for long keeps its last.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "base/vec.h"

enum event_kind {
	EVENT_WAIT, /* the thread left its CPU */
	EVENT_WAIT_STACK, /* it was about to */
	EVENT_SAMPLE,
	EVENT_RECORD, /* a traced call ended */
	EVENT_KINDS,
};

/* Not yet unwound. */
struct stack_copy {
	__u32 kernel_count;
	__u32 user_bytes;
	bool has_user;
	__u64 words[]; /* the kernel's addresses, and then the user registers and stack */
};

struct thread_event {
	__u64 time_ns;
	union {
		__u64 back_ns; /* of a wait; 0 until it has ended */
		struct stack_copy *copy; /* owned */
		__u64 new_running_ns; /* of a record: what was in no earlier one */
	};
	__u64 reported_ns; /* the end of the first record that had it, or 0 */
	__u32 copy_bytes;
	bool is_preempted;
};

/* By time. */
struct thread_events {
	struct thread_event *items;
	size_t count;
	size_t room;
	size_t bytes;
	__u64 whole_from_ns; /* earlier ones may be missing */
};

struct thread_history {
	__u32 tid;
	__u64 exited_ns; /* or 0 */
	struct thread_events events[EVENT_KINDS];
};

struct history {
	VEC(struct thread_history) threads; /* by tid */
	size_t bytes;
	size_t max_bytes;
};

/* Adds the thread if it is new. It moves when another is added or forgotten. */
struct thread_history *history_thread(struct history *history, __u32 tid);
/* Takes over the event's copy. Events of any thread may move, or go. */
void history_add(struct history *history, struct thread_events *events, struct thread_event event);
/* The index of the first event from that time on. */
size_t events_from(const struct thread_events *events, __u64 time_ns);
/* Drops the threads that exited before then. */
void history_forget(struct history *history, __u64 before_ns);
void history_clear(struct history *history);
