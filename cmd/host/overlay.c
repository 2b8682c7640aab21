// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/mem.h"

/* Fields of /proc/PID/mountinfo. The file system's options come last. */
enum {
	MOUNT_ID,
	MOUNT_ROOT = 3,
	MOUNT_POINT,
	MOUNT_FIELDS
};

static char *find_mount(pid_t pid, __u64 id)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mountinfo", pid);
	AUTO(fclosep) FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		if (strtoull(line, NULL, 10) == id)
			return take_ptr(line);
	}
	return NULL;
}

/* The first of the layers in any option that begins with `key`, that has the file. */
static int open_in_layers(const char *options, const char *key, const char *root, const char *name)
{
	AUTO_FREE char *copy = xstrdup(options);

	for (char *rest = copy; rest;) {
		char *option = strsep(&rest, ",\n");
		char *layers = strncmp(option, key, strlen(key)) ? NULL : strchr(option, '=');

		for (layers = layers ? layers + 1 : NULL; layers;) {
			const char *layer = strsep(&layers, ":");
			AUTO_FREE char *path = xasprintf("%s/%s/%s", layer, root, name);
			int fd = *layer ? open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW) : -1;

			if (fd >= 0)
				return fd;
		}
	}
	return -ENOENT;
}

static int open_in_mount(char *mount, const char *path)
{
	const char *options = strrchr(mount, ' ');
	char *fields[MOUNT_FIELDS];
	int fd;

	for (size_t i = 0; i < MOUNT_FIELDS; i++)
		fields[i] = strsep(&mount, " ");
	if (!mount || strncmp(path, fields[MOUNT_POINT], strlen(fields[MOUNT_POINT])) != 0)
		return -ENOENT;
	path += strlen(fields[MOUNT_POINT]);
	fd = open_in_layers(options + 1, "upperdir", fields[MOUNT_ROOT], path);
	return fd >= 0 ? fd : open_in_layers(options + 1, "lowerdir", fields[MOUNT_ROOT], path);
}

int overlay_open_real(int fd, pid_t pid)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	AUTO_FREE char *mount = NULL;
	char path[PATH_MAX] = "";
	struct statfs system;
	struct statx status;

	if (fstatfs(fd, &system))
		return -errno;
	if (system.f_type != OVERLAYFS_SUPER_MAGIC) {
		fd = open(link, O_PATH | O_CLOEXEC);
		return fd < 0 ? -errno : fd;
	}
	if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) ||
	    readlink(link, path, sizeof(path) - 1) < 0)
		return -errno;
	mount = find_mount(getpid(), status.stx_mnt_id) ?: find_mount(pid, status.stx_mnt_id);
	return mount ? open_in_mount(mount, path) : -ENOENT;
}
