// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/self_samples.h"

#include <math.h>

#include "base/clock.h"
#include "method/baseline.h"
#include "perf/counters.h"

#define TIMED_SAMPLES 16
#define TIMED_PERIOD_NS (200 * NS_PER_US)
#define MIN_PERIOD_NS (1.0 * NS_PER_MS)
#define MAX_PERIOD_NS (50.0 * NS_PER_MS)
/* Keeps the period from being a multiple of the target's own timers. */
#define PERIOD_SKEW 1.0137
/* So many give any share within 3 points. The rate is halved then, and again at twice as many. */
#define ENOUGH_SAMPLES 1000
#define MAX_SLOWINGS 2
#define BUFFER_BYTES (64UL << 10)

static int compare_spans(const void *left, const void *right)
{
	const struct code_span *a = left;
	const struct code_span *b = right;

	return COMPARE(a->inode, b->inode) ?: COMPARE(a->offset, b->offset);
}

static int compare_place(const void *key, const void *item)
{
	const struct code_span *place = key;
	const struct code_span *span = item;

	return place->inode == span->inode && place->offset - span->offset < span->size
		       ? 0
		       : compare_spans(place, span);
}

/*
 * What a sample takes from the thread that it interrupts: a microsecond on bare metal, and tens in
 * some virtual machines. It shows as the longest gap between readings of the clock in each period.
 */
static double time_sample(struct perf_event_attr attr)
{
	double gaps[TIMED_SAMPLES] = {};
	AUTO_CLOSE int fd = -1;
	__u64 start_ns, last_ns;

	attr.size = sizeof(attr);
	attr.sample_period = TIMED_PERIOD_NS;
	fd = counter_open(&attr, 0, -1, -1);
	for (last_ns = start_ns = clock_now_ns(); fd >= 0;) {
		__u64 now_ns = clock_now_ns();
		size_t period = (now_ns - start_ns) / TIMED_PERIOD_NS;

		if (period >= TIMED_SAMPLES)
			break;
		gaps[period] = fmax(gaps[period], (double)(now_ns - last_ns));
		last_ns = now_ns;
	}
	return fmax(baseline_of(gaps, TIMED_SAMPLES).per_run, NS_PER_US);
}

int self_samples_open(struct self_samples *self, const struct uprobes *uprobes, double share)
{
	const struct method_config *config = uprobes->config;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_type = PERF_SAMPLE_CALLCHAIN,
		.sample_max_stack = 1,
		.exclude_kernel = 1,
		.exclude_callchain_kernel = 1,
	};

	self->cost_ns = time_sample(attr);
	self->period_ns = attr.sample_period =
		(__u64)(PERIOD_SKEW *
			fmin(fmax(self->cost_ns / share, MIN_PERIOD_NS), MAX_PERIOD_NS));
	self->self_ns = xcalloc(uprobes->target_count, sizeof(*self->self_ns));
	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct probed_func *func = &uprobes->funcs[i];

		if (func->pairing != PAIR_LEFT_OUT && func->plan->size)
			*vec_push(&self->spans) =
				(struct code_span){ func->plan->binary->inode, func->target->offset,
						    func->plan->size, i };
	}
	vec_sort(&self->spans, compare_spans);
	return spaces_open(&self->spaces, config->child ? config->child->pid : config->pid)
		       ?: rings_open(attr, BUFFER_BYTES, &self->rings);
}

void self_samples_enable(struct self_samples *self, bool enable)
{
	if (self->rings)
		rings_enable(self->rings, enable);
}

static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	/* The call chain: its length, the mark for user space, and the instruction pointer. */
	const __u64 *chain = (const __u64 *)(sample + 1);
	struct self_samples *self = context;
	const struct mapped_file *mapping;
	pid_t pid = (pid_t)sample->pid;
	const struct code_span *span;
	__u64 ip;

	(void)cpu;
	if (pid <= 0 || pid == getpid() || chain[0] < 2 ||
	    (self->spaces.root && !spaces_is_descendant(&self->spaces, pid, sample->time_ns)))
		return true;
	ip = chain[2];
	self->placed++;
	mapping = spaces_find(&self->spaces, pid, sample->time_ns, ip);
	span = mapping && self->spans.count
		       ? bsearch(&(struct code_span){ .inode = mapping->inode,
						      .offset = ip - mapping->start +
								mapping->offset },
				 self->spans.items, self->spans.count, sizeof(*span), compare_place)
		       : NULL;
	if (span)
		self->self_ns[span->func] += self->period_ns;
	return true;
}

void self_samples_drain(struct self_samples *self)
{
	if (!self->rings)
		return;
	spaces_update(&self->spaces);
	rings_drain(self->rings, take_sample, self);
	spaces_forget(&self->spaces, self->spaces.updated_ns);
	if (self->placed > (__u64)ENOUGH_SAMPLES << self->slowings &&
	    self->slowings < MAX_SLOWINGS) {
		self->slowings++;
		self->period_ns *= 2;
		rings_set_period(self->rings, self->period_ns);
	}
}

double self_samples_load(const struct self_samples *self)
{
	return self->rings ? self->cost_ns / (double)self->period_ns : 0;
}

void self_samples_clear(struct self_samples *self)
{
	rings_freep(&self->rings);
	spaces_clear(&self->spaces);
	vec_free(&self->spans);
	free(self->self_ns);
}
