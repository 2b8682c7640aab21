// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

DEFINE_CLEANUP(DIR *, closedir)

/* "PID (NAME) STATE PARENT ...", where the name may hold anything, even a line break. */
pid_t processes_parse_parent(const char *stat)
{
	const char *name_end = strrchr(stat, ')');
	size_t skip = strlen(") S ");

	if (!name_end || strlen(name_end) <= skip)
		return -1;
	return (pid_t)strtol(name_end + skip, NULL, 10);
}

static pid_t parent_of(int proc_fd, const char *pid)
{
	AUTO_FREE char *path = xasprintf("%s/stat", pid);
	AUTO_CLOSE int fd = openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
	char stat[128] = "";

	if (fd < 0 || read(fd, stat, sizeof(stat) - 1) <= 0)
		return -1;
	return processes_parse_parent(stat);
}

int processes_list(struct kinships *kinships)
{
	AUTO(closedirp) DIR *proc = opendir("/proc");
	const struct dirent *entry;

	if (!proc)
		return -errno;
	while ((entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		pid_t parent = pid > 0 ? parent_of(dirfd(proc), entry->d_name) : -1;

		if (parent > 0)
			*vec_push(kinships) = (struct kinship){ .pid = pid, .parent = parent };
	}
	return 0;
}
