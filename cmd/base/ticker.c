// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/ticker.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/mem.h"

int ticker_open(__u64 period_ns)
{
	struct timespec period = { (time_t)(period_ns / NS_PER_S), (long)(period_ns % NS_PER_S) };
	AUTO_CLOSE int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

	if (fd < 0 || timerfd_settime(fd, 0, &(struct itimerspec){ period, period }, NULL))
		return -errno;
	return take_fd(fd);
}

void ticker_clear(int fd)
{
	__u64 ticks;

	/* It fails only where no tick was waiting. */
	(void)!read(fd, &ticks, sizeof(ticks));
}
