// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/stack_samples.h"

#include <math.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "method/baseline.h"
#include "perf/counters.h"
#include "target/stack/stacks.h"

#define BUFFER_BYTES (16UL << 20)
/* The buffers hold the samples of so long a time, in which a library's symbols can be read. */
#define BUFFERED_NS (250 * NS_PER_MS)
/* Samples a second on a CPU. It is prime, to keep out of step with the target's timers. */
#define MAX_RATE 997
#define TIMED_SAMPLES 16
#define TIMED_PERIOD_NS (200 * NS_PER_US)

/*
 * What a sample takes from the thread that it interrupts: microseconds on bare metal, and tens in
 * some virtual machines. It shows as the longest gap between readings of the clock in each period.
 */
static double time_sample(struct perf_event_attr attr)
{
	/* Without a buffer the kernel would copy nothing. One that is read-only never fills. */
	size_t bytes = (size_t)sysconf(_SC_PAGESIZE) + 2 * (UINT16_MAX + 1UL);
	double gaps[TIMED_SAMPLES] = {};
	AUTO_CLOSE int fd = -1;
	void *buffer;

	attr.size = sizeof(attr);
	attr.sample_period = TIMED_PERIOD_NS;
	fd = counter_open(&attr, 0, -1, -1);
	buffer = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
	for (size_t i = 0; fd >= 0 && i < TIMED_SAMPLES; i++) {
		__u64 start_ns = clock_now_ns();

		for (__u64 last_ns = start_ns, now_ns; last_ns - start_ns < TIMED_PERIOD_NS;
		     last_ns = now_ns) {
			now_ns = clock_now_ns();
			gaps[i] = fmax(gaps[i], (double)(now_ns - last_ns));
		}
	}
	if (buffer != MAP_FAILED)
		munmap(buffer, bytes);
	return fmax(baseline_of(gaps, TIMED_SAMPLES).per_run, NS_PER_US);
}

struct perf_event_attr stack_samples_attr(__u32 copy_bytes)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = STACK_REGISTER_MASK,
		.sample_stack_user = copy_bytes,
		.exclude_idle = 1,
	};
}

int stack_samples_open(struct perf_event_attr attr, double share, struct rings **rings,
		       struct sample_rate *rate)
{
	int err = rings_open(attr, BUFFER_BYTES, rings);
	double per_s;

	if (err)
		return err;
	rate->cost_ns = time_sample(attr);
	per_s = (double)(*rings)->rings.items->size / attr.sample_stack_user * NS_PER_S /
		BUFFERED_NS;
	per_s = fmin(fmin(per_s, share * NS_PER_S / rate->cost_ns), MAX_RATE);
	rate->period_ns = (__u64)(NS_PER_S / fmax(per_s, 1));
	rings_set_period(*rings, rate->period_ns);
	return 0;
}
