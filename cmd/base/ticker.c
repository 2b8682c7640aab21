// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/ticker.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/mem.h"

static struct timespec timespec_of(__u64 ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

int ticker_open(__u64 period_ns)
{
	struct timespec period = timespec_of(period_ns);
	AUTO_CLOSE int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

	if (fd < 0 || timerfd_settime(fd, 0, &(struct itimerspec){ period, period }, NULL))
		return -errno;
	return take_fd(fd);
}

bool ticker_clear(int fd)
{
	__u64 ticks;

	/* It fails only where no tick was waiting. */
	return read(fd, &ticks, sizeof(ticks)) > 0;
}

void ticker_once(int fd, __u64 delay_ns)
{
	timerfd_settime(fd, 0, &(struct itimerspec){ .it_value = timespec_of(delay_ns ?: 1) },
			NULL);
}
