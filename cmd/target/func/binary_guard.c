// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/binary_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/file.h"
#include "target/func/overlay.h"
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

static bool has_new_stamp(const struct binary *binary)
{
	struct stat status;

	return !fstat(binary->fd, &status) && (status.st_size != binary->size ||
					       status.st_mtim.tv_sec != binary->modified.tv_sec ||
					       status.st_mtim.tv_nsec != binary->modified.tv_nsec);
}

/* The kernel refuses a read lease, even one that we have, while the file is open for writing. */
static int take_lease(const struct binary *binary)
{
	return fcntl(binary->fd, F_SETLEASE, F_RDLCK) ? -errno : 0;
}

bool binary_guard_open(struct binary_guard *guard, const struct binary *binary, pid_t pid)
{
	*guard = (struct binary_guard){ .binary = binary, .inotify_fd = -1 };
	/* The path as it was given may lead through a symbolic link, which a deployment moves. */
	if (strncmp(binary->opened_as, "/proc/", strlen("/proc/")) != 0)
		add_path(guard, "", binary->opened_as);
	add_path(guard, "", binary->path);
	if (pid && !guard->paths.count) {
		guard->root = xasprintf("/proc/%d/root", pid);
		add_path(guard, guard->root, process_own_path(pid, binary->path));
	}
	guard->leased = !take_lease(binary);
	if (!guard->leased)
		guard->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (guard->inotify_fd >= 0)
		inotify_add_watch(guard->inotify_fd, binary->attach_path, IN_MODIFY);
	return !has_new_stamp(binary);
}

/*
 * Under a lease, a new time alone is from `touch`. A writer that fanotify holds counts as having
 * the file open, although it has not come to the lease yet.
 */
static bool is_written(const struct binary_guard *guard)
{
	const struct binary *binary = guard->binary;
	char event[sizeof(struct inotify_event) + NAME_MAX + 1];

	if (guard->leased)
		return fcntl(binary->fd, F_GETLEASE) != F_RDLCK || take_lease(binary) == -EAGAIN;
	return (guard->inotify_fd >= 0 && read(guard->inotify_fd, event, sizeof(event)) > 0) ||
	       has_new_stamp(binary);
}

enum binary_change binary_guard_check(const struct binary_guard *guard)
{
	struct stat status;

	if (is_written(guard))
		return BINARY_WRITTEN;
	if (overlay_has_copied_up(guard->binary))
		return BINARY_REPLACED;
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

void binary_guard_pause(struct binary_guard *guard)
{
	guard->checksum = binary_checksum(guard->binary, 0, INT64_MAX);
	binary_guard_release(guard);
}

int binary_guard_resume(struct binary_guard *guard)
{
	struct stat status;
	int err = take_lease(guard->binary);

	if (err)
		return err;
	guard->leased = true;
	if (fstat(guard->binary->fd, &status) || status.st_size != guard->binary->size ||
	    binary_checksum(guard->binary, 0, INT64_MAX) != guard->checksum)
		return -ESTALE;
	return 0;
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
