// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/backoff.h"

#include <sys/param.h>

#include "base/clock.h"

#define MIN_NS (10 * NS_PER_MS)
/* The CPU time that quick looks may take in advance. */
#define CREDIT_NS (250 * NS_PER_MS)

bool backoff_begin(struct backoff *backoff)
{
	__u64 now_ns = clock_now_ns();

	if (now_ns < backoff->due_ns || now_ns + CREDIT_NS * backoff->duty < backoff->paid_ns)
		return false;
	backoff->began_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	return true;
}

void backoff_end(struct backoff *backoff)
{
	__u64 cost_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - backoff->began_cpu_ns;
	__u64 now_ns = clock_now_ns();

	backoff->paid_ns = MAX(backoff->paid_ns, now_ns) + cost_ns * backoff->duty;
	backoff->period_ns = MIN(MAX(2 * backoff->period_ns, MIN_NS), backoff->max_ns);
	/* Once all is quiet, the credit is left to build up for the next change. */
	backoff->due_ns = now_ns + (backoff->period_ns < backoff->max_ns
					    ? backoff->period_ns
					    : MAX(backoff->period_ns, 2 * cost_ns * backoff->duty));
}

void backoff_hurry(struct backoff *backoff)
{
	backoff->period_ns = backoff->due_ns = 0;
}
