// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "base/mem.h"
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

int netns_set_address(const unsigned char *address)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_hwaddr.sa_family = ARPHRD_LOOPBACK };
	struct ifreq broadcast = request;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(request.ifr_hwaddr.sa_data, address, ETH_ALEN);
	memset(broadcast.ifr_hwaddr.sa_data, 0xff, ETH_ALEN);
	if (fd < 0 || ioctl(fd, SIOCSIFHWADDR, &request) ||
	    ioctl(fd, SIOCSIFHWBROADCAST, &broadcast))
		return log_err(
			-errno,
			"cannot give the private loopback an address: %m; allow SIOCSIFHWADDR");
	return 0;
}
