// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/breakpoint.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "perf/counters.h"

#ifdef __aarch64__
#define EXECUTE_LENGTH HW_BREAKPOINT_LEN_4
#else
#define EXECUTE_LENGTH sizeof(long)
#endif

int breakpoint_set(struct breakpoint *breakpoint, const struct cpus *cpus, __u64 address,
		   __u64 limit)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_X,
		.bp_addr = address,
		.bp_len = EXECUTE_LENGTH,
		.sample_period = limit,
		.disabled = 1,
	};

	vec_for(cpu, cpus) {
		int fd = counter_open(&attr, -1, *cpu, -1);

		if (fd < 0)
			return fd;
		*vec_push(&breakpoint->fds) = fd;
	}
	/* This enables an event until its next overflow. */
	vec_for(fd, &breakpoint->fds) {
		if (ioctl(*fd, PERF_EVENT_IOC_REFRESH, 1))
			return -errno;
	}
	return 0;
}

bool breakpoint_read(const struct breakpoint *breakpoint, __u64 limit, __u64 *hits)
{
	bool is_whole = true;

	*hits = 0;
	vec_for(fd, &breakpoint->fds) {
		__u64 count = 0;

		is_whole &= read(*fd, &count, sizeof(count)) == sizeof(count) && count < limit;
		*hits += count;
	}
	return is_whole;
}

void breakpoint_clear(struct breakpoint *breakpoint)
{
	vec_for(fd, &breakpoint->fds)
		fd_close(fd);
	vec_free(&breakpoint->fds);
}
