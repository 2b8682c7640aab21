// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A helper process holds the mount namespace. bpfprof itself must stay in its own, where it has the
 * output file open, and the helper is there to unmount the pins even if bpfprof gets SIGKILL.
 */
#include "bench/setup.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "host/caps.h"
#include "host/child.h"
#include "host/signals.h"

#define BPFFS "/sys/fs/bpf"
#define PINS BPFFS "/bpfprof"
#define MAPS PINS "/maps"
#define PROGS PINS "/progs"

/* In a chroot, the root need not be a mount. */
static bool stop_propagation(void)
{
	static const char *const mounts[] = { "/", "/sys", BPFFS };

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		if (!mount(NULL, mounts[i], NULL, MS_REC | MS_SLAVE, NULL))
			return true;
	}
	return false;
}

/* The outer file system hides the machine's own pins, also after the inner one has gone. */
static int mount_private(void)
{
	if (unshare(CLONE_NEWNS) || !stop_propagation() || mount("bpf", BPFFS, "bpf", 0, NULL) ||
	    mkdir(PINS, 0755) || mount("bpf", PINS, "bpf", 0, NULL) || mkdir(MAPS, 0755) ||
	    mkdir(PROGS, 0755))
		return log_err(-errno, "cannot mount a private " BPFFS " for 'setup': %m; %s",
			       errno == ENOENT ? "mount /sys"
					       : "allow mounts in this container or service");
	return 0;
}

/* Each object has its own data sections, and its programs may have the names of another's. */
static char *name_pin(const struct pins *pins, const struct pin *pin)
{
	size_t number = 1;

	for (const struct pin *other = pins->items; other < pin; other++)
		number += other->is_prog == pin->is_prog && !strcmp(other->name, pin->name);
	return number > 1 ? xasprintf("%s_%zu", pin->name, number) : xstrdup(pin->name);
}

static int pin_all(const struct pins *pins)
{
	vec_for(pin, pins) {
		AUTO_FREE char *name = name_pin(pins, pin);
		AUTO_FREE char *path = NULL;

		/* bpffs allows no dot, and a slash would lead out of the directory. */
		for (char *c = name; (c = strpbrk(c, "./"));)
			*c = '_';
		path = xasprintf("%s/%s", pin->is_prog ? PROGS : MAPS, name);
		if (bpf_obj_pin(pin->fd, path))
			return log_err(-errno, "cannot pin %s for 'setup': %m", pin->name);
	}
	return 0;
}

/* Whether `first` became readable before `second`. */
static bool comes_first(int first, int second)
{
	struct pollfd copy_out[] = { { .fd = first, .events = POLLIN },
				     { .fd = second, .events = POLLIN } };

	while (poll(copy_out, ARRAY_SIZE(copy_out), -1) < 0 && errno == EINTR)
		;
	return copy_out[0].revents;
}

static int keep(const char *command, const char *object, const struct pins *pins, int parent_fd)
{
	char *const argv[] = { "/bin/sh", "-c", (char *)command, NULL };
	AUTO(child_freep) struct child *child = NULL;
	AUTO_FREE char *failure = NULL;
	int err = mount_private() ?: pin_all(pins);

	if (err)
		return err;
	if (setenv("BPFPROF_MAPS", MAPS, 1) || setenv("BPFPROF_PROGS", PROGS, 1) ||
	    setenv("BPFPROF_OBJECT", object, 1))
		mem_exhausted();
	err = child_spawn(argv, true, &child) ?: child_release(child);
	if (err)
		return err;
	if (comes_first(child->pidfd, parent_fd) && child_poll(child))
		failure = child_failure(child);
	umount2(PINS, MNT_DETACH);
	if (failure)
		return log_err(-ECANCELED, "'setup' %s for %s; its maps are in $BPFPROF_MAPS",
			       failure, object);
	return 0;
}

/* bpfprof reports the error, so that it also reaches the JSON output. */
static _Noreturn void run_helper(const char *command, const char *object, const struct pins *pins,
				 bool quiet, int parent_fd)
{
	int null_fd = quiet ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

	if (null_fd >= 0)
		dup2(null_fd, STDERR_FILENO);
	log_set_level(LOG_SILENT);
	if (!keep(command, object, pins, parent_fd))
		_exit(EXIT_SUCCESS);
	send(parent_fd, log_last_error(), strlen(log_last_error()), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

static int await_helper(pid_t helper, int helper_fd, int signal_fd, bool quiet)
{
	char message[1024] = "";
	bool stopped = false;
	int status = 0;

	while (!stopped && comes_first(signal_fd, helper_fd))
		stopped = signals_drain(signal_fd);
	shutdown(helper_fd, SHUT_WR);
	waitpid(helper, &status, 0);
	if (stopped) {
		/* It is blocked, and stays pending for the callers. */
		raise(SIGTERM);
		return quiet ? -EINTR
			     : log_err(-EINTR,
				       "a signal came during 'setup', so nothing was measured");
	}
	if (!status)
		return 0;
	recv(helper_fd, message, sizeof(message) - 1, MSG_DONTWAIT);
	return log_err(-ECANCELED, "%s%s", *message ? message : "'setup' was killed",
		       quiet ? "; it runs for every load, and --debug shows its output each time"
			     : "");
}

int setup_run(const char *command, const char *object, const struct pins *pins, bool quiet)
{
	int err = caps_require(NEED_SYS_ADMIN, "a private bpffs for 'setup'");
	AUTO_CLOSE int signal_fd = err ?: signals_open();
	AUTO_CLOSE int helper_fd = -1;
	pid_t helper;
	int ends[2];

	if (signal_fd < 0)
		return signal_fd;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return log_err(-errno, "cannot start 'setup': %m; raise the limit (ulimit -n)");
	helper_fd = ends[0];
	helper = fork();
	if (!helper) {
		close(ends[0]);
		run_helper(command, object, pins, quiet && !log_is_verbose(), ends[1]);
	}
	close(ends[1]);
	if (helper < 0)
		return log_err(-errno, "cannot start 'setup': %m; check ulimit -u and free memory");
	return await_helper(helper, helper_fd, signal_fd, quiet);
}
