// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/binary_guard.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/file.h"
#include "target/func/process_files.h"

static bool names_binary(const char *path, const struct binary *binary)
{
	struct stat status;

	return !stat(path, &status) && status.st_dev == binary->dev &&
	       status.st_ino == binary->inode;
}

static void add_path(struct binary_guard *guard, const char *prefix, const char *path)
{
	AUTO_FREE char *whole = xasprintf("%s%s", prefix, path);

	if (names_binary(whole, guard->binary))
		*vec_push(&guard->paths) = take_ptr(whole);
}

void binary_guard_open(struct binary_guard *guard, const struct binary *binary, pid_t pid,
		       pid_t thread)
{
	struct f_owner_ex owner = { F_OWNER_TID, thread };

	*guard = (struct binary_guard){ .binary = binary, .inotify_fd = -1 };
	/* The path as it was given may lead through a symbolic link, which a deployment moves. */
	if (strncmp(binary->opened_as, "/proc/", strlen("/proc/")) != 0)
		add_path(guard, "", binary->opened_as);
	add_path(guard, "", binary->path);
	if (pid && !guard->paths.count) {
		guard->root = xasprintf("/proc/%d/root", pid);
		add_path(guard, guard->root, process_own_path(pid, binary->path));
	}
	guard->leased =
		!fcntl(binary->fd, F_SETOWN_EX, &owner) && !fcntl(binary->fd, F_SETLEASE, F_RDLCK);
	if (guard->leased)
		return;
	guard->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (guard->inotify_fd >= 0)
		inotify_add_watch(guard->inotify_fd, binary->attach_path, IN_MODIFY);
}

static bool is_written(const struct binary_guard *guard)
{
	const struct binary *binary = guard->binary;
	char event[sizeof(struct inotify_event) + NAME_MAX + 1];
	struct stat status;

	if (guard->leased && fcntl(binary->fd, F_GETLEASE) != F_RDLCK)
		return true;
	if (guard->inotify_fd >= 0 && read(guard->inotify_fd, event, sizeof(event)) > 0)
		return true;
	return !fstat(binary->fd, &status) && (status.st_size != binary->size ||
					       status.st_mtim.tv_sec != binary->modified.tv_sec ||
					       status.st_mtim.tv_nsec != binary->modified.tv_nsec);
}

enum binary_change binary_guard_check(const struct binary_guard *guard)
{
	struct stat status;

	if (is_written(guard))
		return BINARY_WRITTEN;
	vec_for(path, &guard->paths) {
		/* A path through a process's root also vanishes when that process ends. */
		if (!names_binary(*path, guard->binary) &&
		    (!guard->root || !stat(guard->root, &status)))
			return BINARY_REPLACED;
	}
	return BINARY_SAME;
}

__u64 binary_guard_stamp(const struct binary_guard *guard)
{
	__u64 stamp = 0;

	vec_for(path, &guard->paths)
		stamp = 31 * stamp + file_stamp(*path);
	return stamp;
}

void binary_guard_release(struct binary_guard *guard)
{
	if (guard->leased)
		fcntl(guard->binary->fd, F_SETLEASE, F_UNLCK);
	guard->leased = false;
	fd_close(&guard->inotify_fd);
}

void binary_guard_clear(struct binary_guard *guard)
{
	binary_guard_release(guard);
	vec_for(path, &guard->paths)
		free(*path);
	vec_free(&guard->paths);
	free(take_ptr(guard->root));
}
