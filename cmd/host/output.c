// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"

#define NULL_DEVICE makedev(1, 3)

/* Hidden, and without the result's suffix, so that a collector's *.prom never matches it. */
static char *draft_name(const char *directory)
{
	return xasprintf("%s/.bpfprof-%d-%llx", directory, getpid(), clock_now_ns());
}

/* A file without a name leaves nothing behind even on SIGKILL, where the file system has them. */
static int open_draft(struct output *output)
{
	AUTO_FREE char *copy = xstrdup(output->path);
	const char *directory = dirname(copy);
	int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	struct stat old;

	if (fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
		output->draft = draft_name(directory);
		fd = open(output->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
	}
	if (fd < 0)
		return log_err(-errno,
			       "cannot create %s: %m; give -o a path in a writable directory",
			       output->path);
	if (!stat(output->path, &old)) {
		if (fchown(fd, old.st_uid, old.st_gid))
			log_debug("%s gets a new owner: %m", output->path);
		fchmod(fd, old.st_mode & 0777);
	}
	output->file = xcheck(fdopen(fd, "w"));
	output->pending = true;
	return 0;
}

static bool is_open_as(int fd, const struct stat *file)
{
	struct stat st;

	return !fstat(fd, &st) && st.st_dev == file->st_dev && st.st_ino == file->st_ino;
}

static bool can_stall(int fd)
{
	struct stat st;

	return !fstat(fd, &st) && !S_ISREG(st.st_mode) && st.st_rdev != NULL_DEVICE;
}

/* Messages that go where the result goes share its queue, which keeps the two in order. */
static void spool_streams(struct output *output, int fd, const char *fifo)
{
	struct stat st;

	if (fd < 0 || can_stall(fd))
		output->spool = spool_new(fd, fifo);
	if (output->spool) {
		output->file = spool_stream(output->spool);
		setvbuf(output->file, NULL, _IOFBF, 0);
	}
	if (output->spool && !fstat(fd, &st) && is_open_as(STDERR_FILENO, &st))
		output->log_spool = output->spool;
	else if (can_stall(STDERR_FILENO))
		output->log_spool = spool_new(STDERR_FILENO, NULL);
	if (output->log_spool) {
		stderr = spool_stream(output->log_spool);
		setvbuf(stderr, NULL, _IOLBF, 0);
	}
}

/* A FIFO without a reader is left for later, since opening it would wait for one. */
static int open_device(struct output *output, const char *path, bool spooled)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | (spooled ? O_NONBLOCK : 0));
	struct stat st;

	output->path = xstrdup(path);
	output->file = fd < 0 ? NULL : xcheck(fdopen(fd, "w"));
	if (fd >= 0 || (errno == ENXIO && !stat(path, &st) && S_ISFIFO(st.st_mode)))
		return 0;
	return log_err(-errno, "cannot write to %s: %m; give -o a file", path);
}

static int open_path(struct output *output, const char *path, bool spooled)
{
	struct stat st;
	bool exists = !stat(path, &st);

	if (exists && is_open_as(STDOUT_FILENO, &st))
		return 0;
	if (!exists || S_ISREG(st.st_mode)) {
		/* Through a symbolic link, the file is replaced and the link stays. */
		output->path = realpath(path, NULL) ?: xstrdup(path);
		output->file = NULL;
		return open_draft(output);
	}
	return open_device(output, path, spooled);
}

int output_open(const char *path, bool spooled, struct output **out)
{
	AUTO(output_freep) struct output *output = xcalloc(1, sizeof(*output));
	const char *no_colour = getenv("NO_COLOR");
	int fd;

	output->file = stdout;
	if (path && strcmp(path, "-") != 0) {
		int err = open_path(output, path, spooled);

		if (err)
			return err;
	}
	fd = output->file ? fileno(output->file) : -1;
	output->terminal = isatty(fd);
	output->colour = output->terminal && !(no_colour && *no_colour) &&
			 strcmp(getenv("TERM") ?: "", "dumb") != 0;
	if (spooled)
		spool_streams(output, fd, path);
	if (!output->file)
		return log_err(-EAGAIN, "cannot start a thread to write to %s; check ulimit -u",
			       path);
	*out = take_ptr(output);
	return 0;
}

bool output_has_room(const struct output *output, int wait_ms)
{
	return !output->spool || spool_has_room(output->spool, wait_ms);
}

/* Gives the file at the path a second name. Without hard links, it is moved there instead. */
static void keep_earlier(struct output *output)
{
	AUTO_FREE char *copy = xstrdup(output->path);
	AUTO_FREE char *hidden = draft_name(dirname(copy));
	AUTO_FREE char *name = xasprintf("%s.earlier", hidden);

	if (!link(output->path, name) || !rename(output->path, name))
		output->earlier = take_ptr(name);
}

static void drop_earlier(struct output *output)
{
	if (output->earlier)
		unlink(output->earlier);
	free(take_ptr(output->earlier));
}

/* Not over a file that someone else has put at the path since. */
static void restore_earlier(struct output *output)
{
	struct stat st;

	if (!stat(output->path, &st) && !is_open_as(fileno(output->file), &st))
		return;
	if (rename(output->earlier, output->path)) {
		log_warn("the earlier %s is now %s: %m", output->path, output->earlier);
		free(take_ptr(output->earlier));
	}
}

static int publish(struct output *output)
{
	if (fsync(fileno(output->file)) && errno != EINVAL)
		return -errno;
	if (!output->draft) {
		AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", fileno(output->file));
		AUTO_FREE char *copy = xstrdup(output->path);

		output->draft = draft_name(dirname(copy));
		if (linkat(AT_FDCWD, self, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW))
			return -errno;
	}
	if (output->grows)
		keep_earlier(output);
	if (rename(output->draft, output->path))
		return -errno;
	free(take_ptr(output->draft));
	output->pending = false;
	return 0;
}

static int write_failed(struct output *output, int err)
{
	const char *remedy = "";

	/* A reader such as head(1) has had all that it wants. */
	output->unread = err == -EPIPE;
	if (output->unread)
		return 0;
	output->failed = true;
	if (err == -ENOSPC || err == -EDQUOT || err == -EFBIG)
		remedy = "; make room, or write elsewhere with -o";
	else if (err == -ETIMEDOUT)
		remedy = "; its reader has stopped reading";
	return log_err(err, "cannot write the result to %s: %s%s%s", output->path ?: "stdout",
		       strerror(-err), output->earlier ? ", so the earlier file stays" : "",
		       remedy);
}

int output_flush(struct output *output)
{
	int err = 0;

	/* After an earlier failed write with nothing left to flush, errno is still that write's. */
	if (fflush(output->file) || ferror(output->file))
		err = -errno ?: -EIO;
	else if (output->spool)
		err = spool_error(output->spool);
	else if (output->pending)
		err = publish(output);
	return err ? write_failed(output, err) : 0;
}

int output_finish(struct output *output)
{
	int err = output_flush(output);

	if (!err && output->spool && spool_drain(output->spool))
		return write_failed(output, spool_error(output->spool));
	/* Some file systems, such as NFS, admit only now that the disk is full. */
	if (!err && output->earlier && fsync(fileno(output->file)) && errno != EINVAL)
		return write_failed(output, -errno);
	return err;
}

int output_restart(struct output *output)
{
	AUTO(fclosep) FILE *old = NULL;
	FILE *file = output->file;
	struct stat st;
	int err;

	if (!output->path || fstat(fileno(file), &st) || !S_ISREG(st.st_mode))
		return 0;
	/* Each file is whole, so none needs the one before it kept. */
	output->grows = false;
	drop_earlier(output);
	err = open_draft(output);
	if (!err)
		old = file;
	return err;
}

void output_free(struct output *output)
{
	if (output->earlier && (output->failed || ferror(output->file)))
		restore_earlier(output);
	drop_earlier(output);
	if (output->file && output->file != stdout)
		fclose(output->file);
	if (output->spool)
		spool_drain(output->spool);
	if (output->log_spool)
		spool_drain(output->log_spool);
	if (output->draft)
		unlink(output->draft);
	free(output->draft);
	free(output->path);
	free(output);
}
