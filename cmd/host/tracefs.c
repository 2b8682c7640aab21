// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include "base/mem.h"

/* A mount that is attached nowhere, and ends with its last descriptor. */
static int mount_privately(void)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

FILE *tracefs_open(const char *name)
{
	AUTO_FREE char *path = xasprintf("/sys/kernel/tracing/%s", name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT) {
		AUTO_CLOSE int root = mount_privately();

		fd = root < 0 ? -1 : openat(root, name, O_RDONLY | O_CLOEXEC);
	}
	return fd < 0 ? NULL : fdopen(fd, "r");
}
