// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/mem.h"

#define FIRST_ROOM (1U << 16)

static bool is_stdin(const char *path)
{
	return !strcmp(path, "-");
}

const char *input_name(const char *path)
{
	return is_stdin(path) ? "standard input" : path;
}

static int too_large(const char *path, size_t limit)
{
	bool in_mib = limit >> 20;

	return log_err(-EFBIG,
		       "%s is larger than the limit of %zu %s; check that it is the right file",
		       input_name(path), in_mib ? limit >> 20 : limit, in_mib ? "MiB" : "bytes");
}

int input_open(const char *path, size_t limit, FILE **out)
{
	AUTO_CLOSE int fd = is_stdin(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					   : open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;

	/* Privileges that the binary was granted must not read files for its caller. */
	if (fd < 0 || (!is_stdin(path) && getauxval(AT_SECURE) && access(path, R_OK)) ||
	    fstat(fd, &st))
		return log_err(-errno, "cannot open %s: %m; check the path", input_name(path));
	if (S_ISDIR(st.st_mode))
		return log_err(-EISDIR, "%s is a directory; give a file", input_name(path));
	if (S_ISREG(st.st_mode) && (size_t)st.st_size > limit)
		return too_large(path, limit);
	*out = xcheck(fdopen(take_fd(fd), "r"));
	return 0;
}

int input_read(const char *path, size_t limit, struct bytes *bytes)
{
	AUTO(fclosep) FILE *file = NULL;
	int err = input_open(path, limit, &file);
	size_t room = 0;

	*bytes = (struct bytes){};
	if (err)
		return err;
	while (bytes->size == room && room <= limit) {
		room = MIN(MAX(2 * room, FIRST_ROOM), limit + 1);
		bytes->data = xrealloc(bytes->data, room, 1);
		bytes->size += fread(bytes->data + bytes->size, 1, room - bytes->size, file);
	}
	if (ferror(file))
		return log_err(-errno, "cannot read %s: %m", input_name(path));
	if (!bytes->size)
		return log_err(-ENODATA, "%s is empty; check the step that makes it",
			       input_name(path));
	return bytes->size > limit ? too_large(path, limit) : 0;
}

void bytes_clear(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){};
}
