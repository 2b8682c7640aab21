// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The keeper's loop, and bpfprof's side of it. The keeper is the only tracer. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/job_control.h"
#include "method/follow/keeper.h"
#include "method/patch/inject/command.h"
#include "method/patch/inject/module_patch.h"
#include "method/patch/inject/restore.h"
#include "method/patch/inject/running.h"

#define SEARCH_PERIOD_MS 100
/* Searching /proc may take one part in this many of the time. */
#define SEARCH_SHARE 100

struct injector {
	struct patched_family family;
	size_t status_size;
	__u64 *stamps; /* by file: of what its path named at the start */
	struct keeper keeper;
	int job_control_fd;

	/* Only in the keeper. */
	struct command command;
	struct follower *follower;
	bool is_running;
};

static __s64 keeper_begin(void *context, const void *argument, struct pids *answer)
{
	struct injector *injector = context;
	struct patched_family *family = &injector->family;
	struct follower_hooks hooks;
	struct flock lock = { .l_type = F_WRLCK };

	(void)argument, (void)answer;
	injector->command.family = family;
	injector->is_running = true;
	/* No tracee's stop is announced to a process that ignores the signal. */
	signal(SIGCHLD, SIG_DFL);
	fcntl(family->injection->shared_fd, F_SETLK, &lock);
	if (!family->injection->child)
		return running_patch_family(family);
	*vec_push(&family->members) = family->root;
	hooks = command_hooks(&injector->command);
	return follower_start(family->root, &hooks, &injector->follower);
}

static __s64 keeper_stop(void *context, const void *argument, struct pids *answer)
{
	struct injector *injector = context;

	(void)argument, (void)answer;
	if (injector->follower)
		follower_free(take_ptr(injector->follower));
	running_note_execs(&injector->family);
	if (injector->is_running && !injector->command.has_all_ended)
		restore_all(&injector->family);
	injector->is_running = false;
	return 0;
}

static __s64 keeper_has_waiting_tracee(void *context, const void *argument, struct pids *answer)
{
	(void)context, (void)argument, (void)answer;
	return job_control_tracee_is_waiting();
}

static void keep(void *context, int socket)
{
	struct injector *injector = context;
	struct pollfd request = { socket, POLLIN, 0 };
	int timeout_ms = SEARCH_PERIOD_MS;

	while (poll(&request, 1, timeout_ms) <= 0 || keeper_serve(socket, injector)) {
		__u64 start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
		__u64 spent_ns;

		if (injector->command.has_yielded && injector->follower)
			follower_free(take_ptr(injector->follower));
		if (request.revents || !injector->is_running || injector->follower)
			continue;
		running_search(&injector->family);
		spent_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
		timeout_ms = (int)MAX(SEARCH_PERIOD_MS, SEARCH_SHARE * spent_ns / NS_PER_MS);
	}
	keeper_stop(injector, NULL, NULL);
}

static int map_status(struct injector *injector)
{
	const struct injection *injection = injector->family.injection;
	struct inject_status *status;
	__u8 *fates;

	injector->status_size = sizeof(*status) + injection->file_count * sizeof(*status->files);
	for (size_t i = 0; i < injection->file_count; i++)
		injector->status_size += injection->files[i].points->count;
	status = mmap(NULL, injector->status_size, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (status == MAP_FAILED)
		return -errno;
	fates = (__u8 *)&status->files[injection->file_count];
	for (size_t i = 0; i < injection->file_count; i++) {
		status->files[i].fates = fates;
		fates += injection->files[i].points->count;
	}
	injector->family.status = status;
	return 0;
}

static int start_keeper(struct injector *injector)
{
	struct patched_family *family = &injector->family;
	const struct injection *injection = family->injection;
	struct fds kept = {};
	struct stat shared;
	int err;

	if (fstat(injection->shared_fd, &shared))
		return -errno;
	family->shared_dev = shared.st_dev;
	family->shared_inode = shared.st_ino;
	*vec_push(&kept) = injection->shared_fd;
	for (size_t i = 0; i < injection->file_count; i++) {
		const struct binary *binary = injection->files[i].binary;

		*vec_push(&kept) = binary->fd;
		family->has_libraries |= binary->is_library;
		injector->stamps[i] = file_stamp(binary->path);
		file_is_rewritten(family, i);
	}
	err = keeper_start(&injector->keeper, &kept, keep, injector);
	vec_free(&kept);
	return err;
}

static const char *explain(int err)
{
	switch (err) {
	case -EAGAIN:
		return "it is frozen, or a thread waits in the kernel; try again later";
	case -ECANCELED:
		return "it has a seccomp filter, which only root without one can suspend; use 'method uprobe'";
	case -EDQUOT:
		return "its limit on address space leaves too little for the tallies; use 'method uprobe'";
	case -ENOEXEC:
		return "it has loaded the file unseen, as valgrind does; use 'method uprobe'";
	case -ENOSPC:
		return "there is no free memory near its code; use 'method uprobe'";
	case -EOPNOTSUPP:
		return "a stop would make its waits fail, which on arm64 takes Linux 6.1 and root to prevent; use 'method uprobe'";
	case -EPIPE:
		return KEEPER_NAME " was killed; end only bpfprof itself";
	case -ESTALE:
		return "the file has been written to since it was read; profile it again";
	case -EACCES:
	case -EPERM:
		return "it has another tracer, or ptrace or executable memory is not allowed there; use 'method uprobe'";
	default:
		return strerror(-err);
	}
}

DEFINE_CLEANUP(struct injector *, injector_free)

int injector_start(const struct injection *injection, struct injector **out)
{
	AUTO(injector_freep) struct injector *injector = xcalloc(1, sizeof(*injector));
	pid_t root = injection->child ? injection->child->pid : injection->pid;
	int err;

	injector->family =
		(struct patched_family){ .injection = injection, .owner = getpid(), .root = root };
	injector->stamps = xcalloc(injection->file_count, sizeof(*injector->stamps));
	injector->keeper.fd = injector->job_control_fd = -1;
	err = map_status(injector)
		      ?: start_keeper(injector)
		      ?: (int)keeper_call(&injector->keeper, keeper_begin, NULL, 0, NULL);
	if (err)
		return log_err(err, "cannot patch pid %d: %s", root, explain(err));
	if (injection->child)
		injector->job_control_fd = job_control_defer();
	*out = take_ptr(injector);
	return 0;
}

char *injector_point_failure(const struct injector *injector, size_t file, size_t point)
{
	const struct file_status *status = &injector->family.status->files[file];

	if (status->was_patched || status->fates[point] & POINT_PATCHED)
		return NULL;
	if (status->fates[point])
		return xstrdup(
			"a page of its code differs from the file, as under another tool's probe or hook; remove that, or use 'method uprobe'");
	return status->err ? xasprintf("its process cannot be patched: %s", explain(status->err))
			   : NULL;
}

static void note_gaps(const struct inject_status *status, struct notes *notes)
{
	static const struct {
		enum note_id id;
		const char *text;
	} kinds[] = {
		[GAP_FAILED] = { NOTE_MISSED_PROCESS,
				 "could not be patched, so calls are missing: " },
		[GAP_LATE] = { NOTE_LATE_ATTACH,
			       "was patched only once noticed, so early calls may be missing; start the program as COMMAND" },
		[GAP_EXECS] = { NOTE_LATE_ATTACH,
				"or a descendant may have run a new program, whose early calls are then missing; start it as COMMAND" },
		[GAP_UNFOLLOWED] = { NOTE_LATE_ATTACH,
				     "needs ptrace for itself, so calls in programs and libraries that start later may be missing; use 'method uprobe'" },
		[GAP_UNWATCHED] = { NOTE_LATE_ATTACH,
				    "has a seccomp filter or an unusual loader, so calls in libraries that it loads later are missing; use 'method uprobe'" },
		[GAP_PRIVILEGED] = { NOTE_MISSED_PROCESS,
				     "has privileges and was left alone, so any calls there are missing; run as root" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct gap_status gap = status->gaps[i];
		AUTO_FREE char *more =
			gap.count > 1 ? xasprintf(", like %zu more,", gap.count - 1) : NULL;

		if (gap.count)
			notes_add(notes, kinds[i].id, "%.*s (pid %d)%s %s%s", PROCESS_NAME_SIZE,
				  gap.name, gap.pid, more ?: "", kinds[i].text,
				  gap.err ? explain(gap.err) : "");
	}
}

void injector_add_notes(const struct injector *injector, struct notes *notes)
{
	const struct injection *injection = injector->family.injection;
	const struct inject_status *status = injector->family.status;

	note_gaps(status, notes);
	for (size_t i = 0; i < injection->file_count; i++) {
		const struct file_status *file = &status->files[i];
		const char *path = injection->files[i].binary->path;

		if (file_stamp(path) != injector->stamps[i])
			notes_add(
				notes, NOTE_FILE_CHANGED,
				"%s was written, replaced or removed; only processes that run the earlier file are in these figures",
				path);
		if (file->was_patched_in_part &&
		    (file->was_patched || memchr(file->fates, POINT_PATCHED | POINT_LEFT_ALONE,
						 injection->files[i].points->count)))
			notes_add(
				notes, NOTE_MISSED_PROCESS,
				"in some processes, pages of %s differ from the file, so the calls there are missing; remove the other tool's probes",
				path);
	}
}

__u64 injector_held_ns(const struct injector *injector)
{
	return injector->family.status->held_ns;
}

static bool has_waiting_tracee(void *context)
{
	return keeper_call(context, keeper_has_waiting_tracee, NULL, 0, NULL) > 0;
}

int injector_service(struct injector *injector)
{
	struct pollfd waits[] = { { injector->keeper.fd, POLLIN, 0 },
				  { injector->job_control_fd, POLLIN, 0 } };

	poll(waits, ARRAY_SIZE(waits), 0);
	if (waits[1].revents)
		job_control_stop_after(injector->family.root, has_waiting_tracee,
				       &injector->keeper);
	return waits[0].revents ? log_err(-EPIPE, "%s (pid %d) was killed; end only bpfprof itself",
					  KEEPER_NAME, injector->keeper.pid)
				: 0;
}

void injector_stop(struct injector *injector)
{
	if (keeper_call(&injector->keeper, keeper_stop, NULL, 0, NULL))
		family_note_gap(&injector->family, GAP_FAILED, injector->family.root, -EPIPE);
}

void injector_free(struct injector *injector)
{
	struct inject_status *status = injector->family.status;

	keeper_end(&injector->keeper);
	if (injector->job_control_fd >= 0)
		job_control_restore();
	fd_close(&injector->job_control_fd);
	if (status) {
		const struct gap_status *left = &status->gaps[GAP_STILL_PATCHED];

		if (left->count)
			log_warn("pid %d keeps its patches, which do no harm, until it ends: %s",
				 left->pid, explain(left->err));
		log_debug("the longest pause took %llu us", status->longest_pause_ns / NS_PER_US);
		munmap(status, injector->status_size);
	}
	free(injector->stamps);
	free(injector);
}
