// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "base/log.h"
#include "host/caps.h"

int netns_enter_new(void)
{
	int err = caps_require(NEED_SYS_ADMIN, "a private network namespace for the test runs");
	int fd;

	if (err)
		return err;
	if (unshare(CLONE_NEWNET))
		return log_err(-errno, "cannot make a private network namespace: %m; %s",
			       errno == ENOSPC ? "raise user.max_net_namespaces"
					       : "allow unshare in this container or service");
	fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return log_err(-errno,
			       "cannot open /proc/self/ns/net: %m; check /proc and ulimit -n");
	return fd;
}

int netns_enter(int fd)
{
	if (setns(fd, CLONE_NEWNET))
		return log_err(-errno, "cannot enter the private network namespace: %m");
	return 0;
}
