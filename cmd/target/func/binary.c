// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/binary.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

int binary_open(const char *open_path, const char *path, struct binary **out)
{
	/* Opening a device or a FIFO can block or have effects, so look at the file first. */
	AUTO_CLOSE int handle = open(open_path, O_PATH | O_CLOEXEC);
	AUTO_FREE char *handle_path = NULL;
	struct binary *binary;
	struct stat status;
	int fd;

	if (handle < 0 || fstat(handle, &status))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -ENODEV;
	handle_path = xasprintf("/proc/self/fd/%d", handle);
	fd = open(handle_path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? -ENOMEDIUM : -errno;

	binary = xcalloc(1, sizeof(*binary));
	binary->path = xstrdup(path);
	binary->opened_as = xstrdup(open_path);
	binary->fd = fd;
	binary->dev = status.st_dev;
	binary->inode = status.st_ino;
	binary->size = status.st_size;
	binary->modified = status.st_mtim;
	binary->holders = 1;
	snprintf(binary->attach_path, sizeof(binary->attach_path), "/proc/self/fd/%d", fd);
	*out = binary;
	return 0;
}

const Elf64_Phdr *binary_segment_at(const struct binary *binary, __u64 offset)
{
	vec_for(segment, &binary->segments) {
		if (offset - segment->p_offset < segment->p_filesz)
			return segment;
	}
	return NULL;
}

unsigned long binary_checksum(const struct binary *binary, __u64 start, __u64 end)
{
	unsigned char block[64 << 10];
	unsigned long sum = 0;
	ssize_t size;

	for (; (size = pread(binary->fd, block, MIN(sizeof(block), end - start), (off_t)start)) > 0;
	     start += size)
		sum = crc32(sum, block, size);
	return sum;
}

struct binary *binary_hold(struct binary *binary)
{
	binary->holders++;
	return binary;
}

void binary_release(struct binary *binary)
{
	if (!binary || --binary->holders)
		return;
	close(binary->fd);
	for (size_t i = 0; i < ARRAY_SIZE(binary->layers); i++)
		binary_release(binary->layers[i]);
	binary_release(binary->only_upper);
	vec_free(&binary->segments);
	free(binary->path);
	free(binary->opened_as);
	free(binary);
}
