/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A descriptor that is readable whenever one of some others is. Both functions fail as libc does.
 */
#pragma once

#include <sys/epoll.h>

static inline int waits_open(void)
{
	return epoll_create1(EPOLL_CLOEXEC);
}

/* `fd` counts until it is closed. A negative one is ignored. */
static inline int waits_add(int waits_fd, int fd)
{
	struct epoll_event readable = { .events = EPOLLIN };

	return fd < 0 ? 0 : epoll_ctl(waits_fd, EPOLL_CTL_ADD, fd, &readable);
}
