// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/ticks.h"

#include <math.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"

/* A pair is good to some 20 ns, so the rate is to 40 in a million. */
#define RATE_NS NS_PER_MS
#define PAIR_TRIES 8
#define MAX_PAIRS 8192

#ifdef __x86_64__

#include <asm/hwcap2.h>
#include <cpuid.h>

#define CPUID_POWER 0x80000007
#define INVARIANT_TSC (1U << 8)

/* Linux takes it off that list once it has seen it stop, or differ between CPUs. */
static bool has_steady_counter(void)
{
	unsigned int eax, ebx, ecx, edx;
	char sources[256];

	if (!file_read_line(sources, sizeof(sources),
			    "/sys/devices/system/clocksource/clocksource0/available_clocksource"))
		return strstr(sources, "tsc");
	return __get_cpuid(CPUID_POWER, &eax, &ebx, &ecx, &edx) && edx & INVARIANT_TSC;
}

const char *ticks_machine_refusal(bool reads_clock)
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
		return "the hook knows a thread by rdfsbase, which this processor or kernel lacks";
	if (reads_clock && !has_steady_counter())
		return "the kernel has found this machine's time stamp counter unsteady";
	return NULL;
}

__u64 ticks_now(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

#else

const char *ticks_machine_refusal(bool reads_clock __attribute__((unused)))
{
	return NULL;
}

__u64 ticks_now(void)
{
	__u64 ticks;

	asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

#endif

/* An interrupt between the readings would part them, so the closest ones count. */
static struct tick_pair read_pair(void)
{
	struct tick_pair closest = {};
	__u64 least = UINT64_MAX;

	for (int i = 0; i < PAIR_TRIES; i++) {
		__u64 before = ticks_now();
		__u64 ns = clock_now_ns();
		__u64 width = ticks_now() - before;

		if (width < least)
			closest = (struct tick_pair){ before + width / 2, ns };
		least = MIN(least, width);
	}
	return closest;
}

static double rate_between(const struct tick_pair *from, const struct tick_pair *to)
{
	return (double)(to->ns - from->ns) / (double)MAX(to->tick - from->tick, 1);
}

void ticks_open(struct ticks *ticks)
{
	ticks_pair(ticks);
	nanosleep(&(struct timespec){ .tv_nsec = RATE_NS }, NULL);
	ticks_pair(ticks);
	ticks->ns_per_tick = rate_between(&ticks->pairs.items[0], &ticks->pairs.items[1]);
}

/* Few calls are open for long, so old pairs can be sparse. */
void ticks_pair(struct ticks *ticks)
{
	size_t kept = 0;

	*vec_push(&ticks->pairs) = read_pair();
	if (ticks->pairs.count < MAX_PAIRS)
		return;
	for (size_t i = 0; i < MAX_PAIRS; i += i < MAX_PAIRS / 2 ? 2 : 1)
		ticks->pairs.items[kept++] = ticks->pairs.items[i];
	ticks->pairs.count = kept;
}

__u64 ticks_to_time(const struct ticks *ticks, __u64 tick)
{
	size_t count = ticks->pairs.count;
	const struct tick_pair *from = &ticks->pairs.items[count - 2];

	if (tick < from->tick)
		from = &ticks->pairs
				.items[MAX(vec_lower_bound(pair, &ticks->pairs, pair->tick <= tick),
					   1) -
				       1];
	return from->ns +
	       (__s64)((double)(__s64)(tick - from->tick) * rate_between(from, from + 1));
}

void ticks_clear(struct ticks *ticks)
{
	vec_free(&ticks->pairs);
}
