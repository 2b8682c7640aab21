// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/hot.h"

#include <sys/param.h>

#include "cli/args.h"

/* Of one CPU, for measuring the runs of a hot unit. */
#define MEASURING_LOAD 0.01
/* N falls once half of it would have done for so long, even at twice the load. */
#define CALM_NS (200 * NS_PER_MS)

static __u32 every_for(const struct price *price, double rate)
{
	__u32 every = 1;

	if (rate * (price->counting_ns + price->measuring_ns) <= HOT_LOAD)
		return every;
	while (rate * price->measuring_ns > MEASURING_LOAD * every && every < EVERY_MAX / 2)
		every *= 2;
	return every;
}

__u32 hot_every(__u32 every, const struct price *price, double rate, __u64 passed_ns,
		__u64 *calm_ns)
{
	__u32 safe = every_for(price, 2 * rate);

	*calm_ns = safe < every ? *calm_ns + passed_ns : 0;
	if (*calm_ns < CALM_NS)
		return MAX(every, every_for(price, rate));
	*calm_ns = 0;
	return safe;
}
