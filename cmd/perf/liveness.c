// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/liveness.h"

#include <math.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "perf/counters.h"

#define WORK_BYTES (1UL << 20)
#define WORK_STEPS 4096
#define READS 16
/* The instruction that reads a counter takes tens of nanoseconds, and a trap a microsecond. */
#define MIN_TRAP_NS 500
/* Far more events than a PMU's skid, and far fewer than pass between two timer ticks. */
#define OVERFLOW_PERIOD 50000
#define OVERFLOW_TRIALS 5

/* Causes all the common events in both modes: new pages, used in an order that has no pattern. */
static void provoke_events(void)
{
	volatile char *memory =
		mmap(NULL, WORK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned short seed[3] = {};

	if (memory == MAP_FAILED)
		return;
	for (int step = 0; step < WORK_STEPS; step++) {
		size_t at = (size_t)nrand48(seed) % WORK_BYTES;

		if (at & 1)
			memory[at] = (char)(memory[at ^ 64] + 1);
	}
	munmap((void *)memory, WORK_BYTES);
}

struct count {
	__u64 value;
	__u64 running_ns;
};

/* Returns the time of the quickest read. */
static double time_reads(int fd, struct count *count)
{
	double min_ns = INFINITY;

	for (int i = 0; i < READS; i++) {
		__u64 start_ns = clock_now_ns();

		if (read(fd, count, sizeof(*count)) != sizeof(*count))
			return NAN;
		min_ns = fmin(min_ns, (double)(clock_now_ns() - start_ns));
	}
	return min_ns;
}

static double time_software_reads(struct perf_event_attr attr)
{
	AUTO_CLOSE int fd = -1;

	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.config1 = attr.config2 = 0;
	fd = counter_open(&attr, 0, -1, -1);
	return time_reads(fd, &(struct count){});
}

void metric_put_to_test(struct metric *metric, enum metric_mode mode)
{
	struct perf_event_attr attr = counter_attr(metric, mode);
	struct count count = {};
	AUTO_CLOSE int fd = -1;
	double read_ns;

	if (metric->tested || !metric->on_core_pmu || metric->unusable)
		return;
	metric->tested = metric->unproven = true;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	fd = counter_open(&attr, 0, -1, -1);
	if (fd < 0)
		return;
	provoke_events();
	read_ns = time_reads(fd, &count);
	read_ns -= time_software_reads(attr);
	metric->trap_ns = read_ns >= MIN_TRAP_NS ? read_ns : 0;
	metric->unproven = !count.value;
	/* It does not run where others hold the PMU, or on another kind of core. */
	metric->dead = !count.value && count.running_ns && metric_always_counts(metric->name);
	if (metric->dead)
		metric->unusable = COUNTER_DEAD;
}

void metrics_put_to_test(struct metric_set *metrics, enum metric_mode mode)
{
	for (size_t i = 0; i < metrics->count; i++)
		metric_put_to_test(&metrics->items[i], mode);
}

/*
 * The kernel stops the event at its first interrupt, so the count tells when that came. QEMU finds
 * an overflow of instructions only at the next exception, and the loop has none.
 */
static bool overflow_is_late(const struct metric *metric)
{
	struct perf_event_attr attr = counter_attr(metric, MODE_USER);
	AUTO_CLOSE int fd = -1;
	__u64 count;

	attr.exclude_user = 0;
	attr.exclude_kernel = attr.disabled = attr.pinned = 1;
	attr.read_format = 0;
	attr.sample_period = OVERFLOW_PERIOD;
	fd = counter_open(&attr, 0, -1, -1);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1))
		return false;
	for (volatile int turn = 0; turn < 3 * OVERFLOW_PERIOD; turn++)
		;
	return read(fd, &count, sizeof(count)) == sizeof(count) && count >= 2 * OVERFLOW_PERIOD;
}

/* Another interrupt can bring a late one forward, so the majority decides. */
bool metric_interrupts_late(struct metric *metric)
{
	for (; metric->overflows_tried < OVERFLOW_TRIALS; metric->overflows_tried++)
		metric->overflows_late += overflow_is_late(metric);
	return 2 * metric->overflows_late > OVERFLOW_TRIALS;
}
