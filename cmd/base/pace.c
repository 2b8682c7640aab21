// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/pace.h"

#include <sys/param.h>

#include "base/clock.h"

#define SHORTEST_NS (10 * NS_PER_MS)
/* The CPU time that quick looks may take in advance. */
#define CREDIT_NS (250 * NS_PER_MS)

bool pace_begin(struct pace *pace)
{
	__u64 now_ns = clock_now_ns();

	if (now_ns < pace->due_ns || now_ns + CREDIT_NS * pace->duty < pace->paid_ns)
		return false;
	pace->began_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	return true;
}

void pace_end(struct pace *pace)
{
	__u64 cost_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - pace->began_cpu_ns;
	__u64 now_ns = clock_now_ns();

	pace->paid_ns = MAX(pace->paid_ns, now_ns) + cost_ns * pace->duty;
	pace->period_ns = MIN(MAX(2 * pace->period_ns, SHORTEST_NS), pace->longest_ns);
	/* Once all is quiet, the credit is left to build up for the next change. */
	pace->due_ns = now_ns + (pace->period_ns < pace->longest_ns
					 ? pace->period_ns
					 : MAX(pace->period_ns, 2 * cost_ns * pace->duty));
}

void pace_hurry(struct pace *pace)
{
	pace->period_ns = pace->due_ns = 0;
}
