/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * When to repeat a look at the machine whose cost grows with the machine. Looks come quickly after
 * a change and then ever more seldom, and take only a set share of the time.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* It begins with the first two members, and is then due. */
struct backoff {
	__u64 max_ns; /* between two looks, unless `duty` needs more */
	unsigned int duty; /* in the long run, looking takes one part in this many of a CPU */
	__u64 period_ns;
	__u64 due_ns;
	__u64 paid_ns; /* when the time that has passed makes up for all looks so far */
	__u64 began_cpu_ns;
};

/* Whether a look is due. If so, call backoff_end() after it. */
bool backoff_begin(struct backoff *backoff);
void backoff_end(struct backoff *backoff);
/* Something has changed, so look at once and again soon. */
void backoff_hurry(struct backoff *backoff);
