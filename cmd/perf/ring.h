/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One perf event on every online CPU, and its buffers read as one stream in time order. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/vec.h"

/* How every sample begins. What else attr.sample_type asks for follows it. */
struct ring_sample {
	struct perf_event_header header;
	__u32 pid; /* in this process's namespace; 0 or -1 for a thread that has none there */
	__u32 tid;
	__u64 time_ns; /* CLOCK_MONOTONIC */
};

struct ring {
	int cpu;
	int fd;
	struct perf_event_mmap_page *page;
	char *data;
	size_t size; /* of `data`: a power of two */
	__u64 tail;
	__u64 began; /* the tail before this pass */
	__u64 due; /* this pass reads at least to here */
	__u64 head; /* and at most to here */
	__u64 next_ns; /* the time of the sample at `tail` */
	bool paused; /* by the kernel, for firing too often, and not resumed since */
	__u64 paused_at_ns; /* 0 once the end of that pause has been read */
	__u64 paused_ns;
};

/* When records may have been lost, whether or not the buffers have told of it yet. */
struct ring_gaps {
	__u64 older_until_ns; /* any time before this */
	__u64 from_ns; /* and the latest gap */
	__u64 until_ns;
};

static inline bool ring_gaps_overlap(const struct ring_gaps *gaps, __u64 start_ns, __u64 end_ns)
{
	return start_ns < gaps->older_until_ns ||
	       (start_ns < gaps->until_ns && end_ns > gaps->from_ns);
}

struct rings {
	VEC(struct ring) rings;
	pid_t pid; /* as perf_event_open(2) takes it */
	int epoll_fd; /* readable when a buffer is filling up */
	bool kernel_counts_lost;
	bool passes_others; /* the event has sample_id_all, and the visitor gets records of all
			       types */
	__u64 lost; /* as far as the buffers have told */
	struct ring_gaps gaps;
	__u64 seen;
	__u64 latest_ns;
	__u64 joined[(1 << 16) / sizeof(__u64)]; /* a sample that wraps round its buffer's end */
};

struct ring_totals {
	__u64 seen;
	__u64 lost; /* because a buffer was full */
	__u64 enabled_ns; /* both summed over the CPUs */
	__u64 running_ns;
};

/* The sample is valid during the call. False leaves it unread and ends the pass. */
typedef bool ring_visitor(void *context, int cpu, const struct ring_sample *sample);

/*
 * Opens the event, disabled, with buffers of up to `cpu_bytes` each. A failure of
 * perf_event_open(2) or mmap(2) is not logged.
 */
int rings_open(struct perf_event_attr attr, size_t cpu_bytes, struct rings **out);
/* The same for the calling thread alone, with one buffer, whose CPU is -1. */
int rings_open_on_thread(struct perf_event_attr attr, size_t bytes, struct rings **out);
/* The same for one thread and all that it starts, in user mode, which needs no capability. */
int rings_open_on_family(struct perf_event_attr attr, pid_t tid, size_t cpu_bytes,
			 struct rings **out);
/* The cause and the remedy for such a failure. The caller frees it. */
char *rings_explain(int err);
void rings_enable(struct rings *rings, bool enable);
void rings_set_period(struct rings *rings, __u64 period);
/* Puts each CPU's event into a BPF_MAP_TYPE_PERF_EVENT_ARRAY. Failure is logged. */
int rings_install(const struct rings *rings, int map_fd);
/* Passes on the samples that were there at the call. False if the visitor ended the pass. */
bool rings_drain(struct rings *rings, ring_visitor *visit, void *context);
/* These go by the records that have been drained. */
bool rings_are_paused(const struct rings *rings);
void rings_resume(struct rings *rings);
/* The most that one CPU spent in the pauses that have ended since the previous call. */
__u64 rings_take_paused_ns(struct rings *rings);

int rings_totals(const struct rings *rings, struct ring_totals *totals);
void rings_free(struct rings *rings);
DEFINE_CLEANUP(struct rings *, rings_free)
