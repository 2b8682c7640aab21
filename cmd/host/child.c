// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "host/limits.h"
#include "host/signals.h"

#define STATUS_CANNOT_RUN 127
#define FINISH_WAIT_MS 200
#define FREE_WAIT_MS 5000

static bool is_program(const char *path)
{
	struct stat st;

	return !stat(path, &st) && S_ISREG(st.st_mode) && !access(path, X_OK);
}

char *child_find_program(const char *name)
{
	AUTO_FREE char *list = xstrdup(getenv("PATH") ?: "/usr/sbin:/usr/bin:/sbin:/bin");

	if (strchr(name, '/'))
		return is_program(name) ? xstrdup(name) : NULL;
	for (char *rest = list; rest;) {
		const char *directory = strsep(&rest, ":");
		AUTO_FREE char *path = xasprintf("%s/%s", *directory ? directory : ".", name);

		if (is_program(path))
			return take_ptr(path);
	}
	return NULL;
}

/* Drops what file capabilities or a set-id bit gave bpfprof, which its caller did not have. */
static bool drop_granted_privileges(void)
{
	cap_t none;
	bool dropped;

	if (!getauxval(AT_SECURE))
		return true;
	if (setresgid(getgid(), getgid(), getgid()) || setresuid(getuid(), getuid(), getuid()))
		return false;
	none = cap_init();
	dropped = none && !cap_set_proc(none);
	cap_free(none);
	return dropped;
}

static _Noreturn void run_when_released(const char *path, char *const *argv, bool divert_stdout,
					int gate_fd)
{
	char go;

	/* Yama lets only ancestors trace a process, and the keeper is a sibling. */
	prctl(PR_SET_PTRACER, getppid());
	if (divert_stdout)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (read(gate_fd, &go, 1) != 1)
		_exit(STATUS_CANNOT_RUN);
	limits_restore();
	signals_unblock();
	if (drop_granted_privileges())
		execvp(path, argv);
	log_error("cannot run %s: %m", path);
	_exit(STATUS_CANNOT_RUN);
}

int child_spawn(char *const *argv, bool divert_stdout, struct child **out)
{
	AUTO(child_freep) struct child *child = xcalloc(1, sizeof(*child));
	int gate[2];

	*child = (struct child){
		.path = child_find_program(argv[0]), .argv = argv, .pidfd = -1, .gate_fd = -1
	};
	if (!child->path)
		return log_err(-ENOENT, "cannot run '%s': %s", argv[0],
			       strchr(argv[0], '/')
				       ? "it is not an executable file; check the path and its mode"
				       : "it is not on PATH; give its path");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
		return log_err(-errno, "cannot start %s: %m; raise the limit (ulimit -n)", argv[0]);
	child->gate_fd = gate[0];
	child->pid = fork();
	if (!child->pid) {
		close(gate[0]);
		run_when_released(child->path, argv, divert_stdout, gate[1]);
	}
	close(gate[1]);
	if (child->pid < 0)
		return log_err(-errno, "cannot start %s: %m; check ulimit -u and free memory",
			       argv[0]);
	child->pidfd = (int)syscall(SYS_pidfd_open, child->pid, 0);
	if (child->pidfd < 0)
		return log_err(-errno, "cannot watch %s: %m", argv[0]);
	*out = take_ptr(child);
	return 0;
}

int child_release(struct child *child)
{
	/* If it was killed while it waited, its status says so. */
	if (send(child->gate_fd, "", 1, MSG_NOSIGNAL) != 1 && errno != EPIPE)
		return log_err(-errno, "cannot start %s: %m", child->path);
	fd_close(&child->gate_fd);
	child->released = true;
	return 0;
}

static bool wait_for_end(struct child *child, int timeout_ms)
{
	struct pollfd watch = { .fd = child->pidfd, .events = POLLIN };
	struct rusage used = {};

	/* Asking the pidfd first leaves ptrace stops to whoever traces the child. */
	if (child->ended || poll(&watch, 1, timeout_ms) != 1)
		return child->ended;
	child->ended = wait4(child->pid, &child->status, WNOHANG, &used) != 0;
	child->cpu_ns = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * NS_PER_S +
			(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * NS_PER_US;
	return child->ended;
}

bool child_poll(struct child *child)
{
	return wait_for_end(child, 0);
}

void child_finish(struct child *child)
{
	if (child_poll(child))
		return;
	child->terminated = true;
	fd_close(&child->gate_fd);
	kill(child->pid, SIGTERM);
	wait_for_end(child, FINISH_WAIT_MS);
}

char *child_failure(const struct child *child)
{
	if (!child->ended || child->terminated || !child->status)
		return NULL;
	if (WIFSIGNALED(child->status))
		return xasprintf("was killed by signal %d (%s)", WTERMSIG(child->status),
				 strsignal(WTERMSIG(child->status)));
	return xasprintf("exited with status %d", WEXITSTATUS(child->status));
}

void child_free(struct child *child)
{
	fd_close(&child->gate_fd);
	if (child->pidfd >= 0) {
		if (!child->terminated)
			child_finish(child);
		if (!wait_for_end(child, FREE_WAIT_MS) && child->released)
			log_warn("%s (pid %d) has not ended on SIGTERM, and is left running",
				 child->path, child->pid);
	}
	fd_close(&child->pidfd);
	free(child->path);
	free(child);
}
