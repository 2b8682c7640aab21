// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/overlay.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* An overlay has up to 500 layers, whose paths are all on its line. */
#define MAX_MOUNT_LINE (256 << 10)
#define COMPARE_SIZE (16 << 10)

struct search {
	struct binary *binary;
	struct stat status;
	pid_t pid;
	const char *upper;
	VEC(const char *) lowers; /* from the top down */
};

DEFINE_CLEANUP(FILE *, endmntent)

/* The overlay passes on the birth time of the topmost inode. Without one, any change counts. */
static __u64 birth_stamp(int fd)
{
	struct statx status = {};
	const struct statx_timestamp *time;

	statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &status);
	time = status.stx_mask & STATX_BTIME ? &status.stx_btime : &status.stx_ctime;
	return (__u64)time->tv_sec << 32 | time->tv_nsec | 1;
}

bool overlay_has_copied_up(const struct binary *binary)
{
	return binary->overlay_birth && binary->overlay_birth != birth_stamp(binary->fd);
}

/*
 * The options are as the mounter gave them. A container's runtime gives paths of the host, which
 * we may see only through the first process; a relative one may be from any folder.
 */
static char *find_in_layer(const struct search *search, const char *layer, const char *name,
			   struct stat *status)
{
	const pid_t viewers[] = { getpid(), search->pid, 1 };

	for (size_t i = 0; layer && i < ARRAY_SIZE(viewers); i++) {
		AUTO_FREE char *path = xasprintf("/proc/%d/%s/%s%s", viewers[i],
						 *layer == '/' ? "root" : "cwd", layer, name);

		if (!lstat(path, status) && S_ISREG(status->st_mode))
			return take_ptr(path);
	}
	return NULL;
}

/* Whether the overlay's answer to stat() comes from that inode. */
static bool is_topmost(const struct search *search, const struct stat *status)
{
	return status->st_size == search->status.st_size &&
	       !memcmp(&status->st_ctim, &search->status.st_ctim, sizeof(status->st_ctim)) &&
	       !memcmp(&status->st_mtim, &search->status.st_mtim, sizeof(status->st_mtim));
}

static bool has_same_bytes(const struct binary *one, const struct binary *other)
{
	char ours[COMPARE_SIZE];
	char theirs[COMPARE_SIZE];

	for (off_t at = 0; at < one->size; at += COMPARE_SIZE) {
		ssize_t size = pread(one->fd, ours, sizeof(ours), at);

		if (size <= 0 || pread(other->fd, theirs, sizeof(theirs), at) != size ||
		    memcmp(ours, theirs, size) != 0)
			return false;
	}
	return one->size == other->size;
}

/* Returns whether this overlay has the file under `name`. */
static bool try_name(const struct search *search, const char *name)
{
	struct binary *binary = search->binary;
	AUTO(binary_releasep) struct binary *in_lower = NULL;
	AUTO(binary_releasep) struct binary *in_upper = NULL;
	struct stat status;
	AUTO_FREE char *upper = find_in_layer(search, search->upper, name, &status);
	AUTO_FREE char *lower = NULL;

	if (upper && (!is_topmost(search, &status) || binary_open(upper, name, &in_upper)))
		return false;
	vec_for(layer, &search->lowers)
		lower = lower ?: find_in_layer(search, *layer, name, &status);
	/* With `xino`, the overlay keeps a layer's number in the high bits of the inode's. */
	if (!upper && (!lower || !is_topmost(search, &status) ||
		       (__u32)status.st_ino != (__u32)binary->inode))
		return false;
	if (lower && !binary_open(lower, name, &in_lower) &&
	    (!upper || has_same_bytes(binary, in_lower))) {
		binary->layers[0] = take_ptr(in_lower);
		binary->layers[1] = take_ptr(in_upper);
	}
	binary->only_upper = take_ptr(in_upper);
	return true;
}

static void read_options(struct search *search, char *options)
{
	search->upper = NULL;
	search->lowers.count = 0;
	for (char *value; (value = strsep(&options, ","));) {
		const char *key = strsep(&value, "=");

		if (!strcmp(key, "upperdir"))
			search->upper = value;
		while (value && (!strcmp(key, "lowerdir") || !strcmp(key, "lowerdir+"))) {
			const char *layer = strsep(&value, ":");

			if (*layer)
				*vec_push(&search->lowers) = layer;
		}
	}
}

/* The file's path within the overlay is some tail of its path, whatever root that starts from. */
static bool search_mounts(struct search *search, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mounts", pid);
	AUTO(endmntentp) FILE *mounts = setmntent(path, "re");
	AUTO_FREE char *line = xcalloc(1, MAX_MOUNT_LINE);
	struct mntent mount;

	while (mounts && getmntent_r(mounts, &mount, line, MAX_MOUNT_LINE)) {
		if (strcmp(mount.mnt_type, "overlay") != 0)
			continue;
		read_options(search, mount.mnt_opts);
		for (const char *name = strchr(search->binary->path, '/'); name;
		     name = strchr(name + 1, '/')) {
			if (try_name(search, name))
				return true;
		}
	}
	return false;
}

void overlay_find_layers(struct binary *binary, pid_t pid)
{
	struct search search = { .binary = binary, .pid = pid };
	struct statfs system;

	if (fstatfs(binary->fd, &system) || system.f_type != OVERLAYFS_SUPER_MAGIC ||
	    fstat(binary->fd, &search.status))
		return;
	binary->overlay_birth = birth_stamp(binary->fd);
	if (!pid && !strncmp(binary->opened_as, "/proc/", strlen("/proc/")))
		search.pid = (pid_t)strtol(binary->opened_as + strlen("/proc/"), NULL, 10);
	if (!search_mounts(&search, search.pid))
		search_mounts(&search, getpid());
	vec_free(&search.lowers);
}
