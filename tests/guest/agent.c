// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Runs the tests' scripts, on the host and as process 1 of a guest. Requests come on standard
 * input and replies go to standard output; channel.py is the other end.
 *
 * Each test is a session: a child with its own scratch directory and mount namespace, which
 * adopts whatever the scripts leave running and kills it at the end.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/bpf.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "processes.h"

enum op {
	OP_READY,
	OP_BEGIN,
	OP_END,
	OP_RUN,
	OP_CANCEL,
	OP_PUT,
	OP_GET
};

/* Both directions: this header, then two strings of bytes. */
struct header {
	uint32_t op;
	int32_t number;
	uint32_t size[2];
};

struct blob {
	char *data;
	size_t size;
};

struct request {
	enum op op;
	int number;
	struct blob part[2];
};

struct session {
	char dir[64];
	/*
	 * QEMU with -icount sleep=off skips a guest's clock ahead whenever it is idle, so that a
	 * background "sleep 1000" would end between two requests. Polling keeps the guest busy.
	 */
	bool never_idle;
	bool in_guest;
	FILE *leftovers;
	int child_events;
	unsigned int runs;
};

static bool read_all(int fd, void *buf, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = read(fd, (char *)buf + done, size - done);

		if (n <= 0)
			return false;
		done += n;
	}
	return true;
}

static bool write_all(int fd, const void *buf, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = write(fd, (const char *)buf + done, size - done);

		if (n <= 0)
			return false;
		done += n;
	}
	return true;
}

static void request_free(struct request *request)
{
	free(request->part[0].data);
	free(request->part[1].data);
	*request = (struct request){};
}

/* Replaces *request with the next one. False once the other end is gone. */
static bool receive(struct request *request)
{
	struct header header;

	request_free(request);
	if (!read_all(STDIN_FILENO, &header, sizeof(header)))
		return false;
	request->op = header.op;
	request->number = header.number;
	for (int i = 0; i < 2; i++) {
		struct blob *part = &request->part[i];

		part->size = header.size[i];
		part->data = calloc(part->size + 1, 1);
		if (!part->data || !read_all(STDIN_FILENO, part->data, part->size))
			return false;
	}
	return true;
}

/* A failed write needs no handling here: the next receive() finds the other end gone. */
static void reply(enum op op, int number, struct blob first, struct blob second)
{
	struct header header = { op, number, { first.size, second.size } };

	if (write_all(STDOUT_FILENO, &header, sizeof(header)) &&
	    write_all(STDOUT_FILENO, first.data, first.size))
		write_all(STDOUT_FILENO, second.data, second.size);
}

static void reply_number(enum op op, int number)
{
	reply(op, number, (struct blob){}, (struct blob){});
}

/* These two return 0 or an errno. The caller frees out->data either way. */
static int load_file(const char *path, struct blob *out)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	size_t room = 0;
	ssize_t n;
	int error;

	if (fd < 0)
		return errno;
	do {
		if (out->size == room) {
			char *larger = realloc(out->data, room = 2 * room + 4096);

			if (!larger)
				err(1, "cannot read %s", path);
			out->data = larger;
		}
		n = read(fd, out->data + out->size, room - out->size);
		out->size += n > 0 ? n : 0;
	} while (n > 0);
	error = n < 0 ? errno : 0;
	close(fd);
	return error;
}

static int store_file(const char *path, struct blob content, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
	int error;

	if (fd < 0)
		return errno;
	error = write_all(fd, content.data, content.size) ? 0 : errno;
	close(fd);
	return error;
}

static void redirect(int to, const char *path, int flags)
{
	int fd = open(path, flags, 0666);

	if (fd < 0 || dup2(fd, to) < 0)
		err(127, "cannot open %s", path);
	close(fd);
}

/* Output goes to files: a background process would hold a pipe open, or block on a full one. */
static void exec_script(const char *script, const char *out, const char *errors)
{
	sigset_t none;

	setsid();
	for (int sig = 1; sig < NSIG; sig++)
		signal(sig, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
	redirect(STDOUT_FILENO, out, O_WRONLY | O_CREAT | O_APPEND);
	redirect(STDERR_FILENO, errors, O_WRONLY | O_CREAT | O_APPEND);
	execl("/bin/sh", "sh", script, NULL);
	err(127, "cannot run /bin/sh");
}

/*
 * Reaps children until a request arrives, giving -1, or until the process @script ends, giving
 * its status as a shell would. Orphans must not linger as zombies: scripts poll with "kill -0".
 */
static int await(const struct session *session, pid_t script)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 }, { session->child_events, POLLIN, 0 } };
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	for (;;) {
		while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
			if (pid == script)
				return WIFEXITED(status) ? WEXITSTATUS(status)
							 : 128 + WTERMSIG(status);
		}
		while (poll(fds, 2, session->never_idle && !script ? 0 : -1) <= 0)
			sched_yield();
		if (fds[0].revents)
			return -1;
		read_all(session->child_events, &info, sizeof(info));
	}
}

/* Only OP_CANCEL can arrive meanwhile. It stays unread, and serve() then passes over it. */
static void run_script(struct session *session, struct blob text)
{
	char script[96], out[96], errors[96];
	struct blob output[2] = {};
	int status;
	pid_t pid;

	session->runs++;
	snprintf(script, sizeof(script), "%s/script%u", session->dir, session->runs);
	snprintf(out, sizeof(out), "%s/out%u", session->dir, session->runs);
	snprintf(errors, sizeof(errors), "%s/err%u", session->dir, session->runs);
	if (store_file(script, text, 0644))
		err(1, "cannot write %s", script);
	pid = fork();
	if (pid < 0)
		err(1, "cannot fork");
	if (!pid)
		exec_script(script, out, errors);
	status = await(session, pid);
	if (status < 0)
		kill(-pid, SIGKILL);
	load_file(out, &output[0]);
	load_file(errors, &output[1]);
	reply(OP_RUN, status, output[0], output[1]);
	free(output[0].data);
	free(output[1].data);
}

static void send_file(const char *path)
{
	struct blob content = {};
	int error = load_file(path, &content);

	reply(OP_GET, error, content, (struct blob){});
	free(content.data);
}

static void serve(struct session *session)
{
	struct request request = {};

	while (await(session, 0) < 0 && receive(&request) && request.op != OP_END) {
		const struct blob *part = request.part;

		if (request.op == OP_RUN)
			run_script(session, part[0]);
		else if (request.op == OP_PUT)
			reply_number(OP_PUT, store_file(part[0].data, part[1], request.number));
		else if (request.op == OP_GET)
			send_file(part[0].data);
	}
	request_free(&request);
}

static void mount_private(const char *type, const char *path)
{
	mkdir(path, 0755);
	if (mount(type, path, type, 0, NULL))
		err(1, "cannot mount %s on %s", type, path);
}

/* Pins and named network namespaces are in private mounts, so they end with the session. */
static void run_session(struct session *session)
{
	char work[96], bpffs[96];
	sigset_t child;

	snprintf(work, sizeof(work), "%s/work", session->dir);
	snprintf(bpffs, sizeof(bpffs), "%s/bpffs", session->dir);
	if (unshare(CLONE_NEWNS) || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL))
		err(1, "cannot make a mount namespace");
	mount_private("bpf", "/sys/fs/bpf");
	mount_private("bpf", bpffs);
	mount_private("tmpfs", "/run/netns");
	if (chmod(session->dir, 0755) || mkdir(work, 0755) || chdir(work))
		err(1, "cannot make %s", work);
	setenv("BPFFS", bpffs, 1);

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	session->child_events = signalfd(-1, &child, SFD_CLOEXEC);
	if (session->child_events < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1))
		err(1, "cannot watch children");

	reply(OP_BEGIN, 0, (struct blob){ work, strlen(work) }, (struct blob){});
	serve(session);
	end_descendants(session->in_guest, session->leftovers);
	fflush(session->leftovers);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	(void)st, (void)type, (void)ftw;
	remove(path);
	return 0;
}

static unsigned int count_programs(void)
{
	union bpf_attr attr;
	unsigned int count = 0;

	memset(&attr, 0, sizeof(attr));
	while (!syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, sizeof(attr))) {
		attr.start_id = attr.next_id;
		count++;
	}
	return count;
}

static void delete_interfaces(void)
{
	struct if_nameindex *all = if_nameindex();

	for (const struct if_nameindex *link = all; link && link->if_index; link++) {
		pid_t pid;

		/* One end of a veth pair takes the other with it. */
		if (!strcmp(link->if_name, "lo") || !if_nametoindex(link->if_name))
			continue;
		pid = fork();
		if (!pid) {
			execlp("ip", "ip", "link", "delete", link->if_name, NULL);
			_exit(127);
		}
		waitpid(pid, NULL, 0);
	}
	if (all)
		if_freenameindex(all);
}

/* The kernel frees programs a little late, and the next test may select all of them. */
static bool restore_guest(unsigned int programs_at_boot)
{
	delete_interfaces();
	for (int tries = 0; tries < 300; tries++) {
		if (count_programs() <= programs_at_boot)
			return true;
		usleep(10000);
	}
	return false;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "host";
	bool in_guest = strcmp(mode, "host") != 0;
	unsigned int programs_at_boot = in_guest ? count_programs() : 0;
	struct request request = {};

	signal(SIGPIPE, SIG_IGN);
	umask(022);
	reply_number(OP_READY, 0);
	while (receive(&request) && request.op == OP_BEGIN) {
		struct session session = {
			.dir = "/tmp/bpfprof-test-XXXXXX",
			.never_idle = !strcmp(mode, "icount"),
			.in_guest = in_guest,
		};
		struct blob leftovers = {};
		char path[96];
		int status = -1;
		pid_t pid;

		if (!mkdtemp(session.dir))
			err(1, "cannot make a scratch directory");
		snprintf(path, sizeof(path), "%s/leftovers", session.dir);
		session.leftovers = fopen(path, "we");
		if (!session.leftovers)
			err(1, "cannot make %s", path);
		pid = fork();
		if (!pid) {
			run_session(&session);
			_exit(0);
		}
		if (pid > 0)
			waitpid(pid, &status, 0);
		fclose(session.leftovers);
		load_file(path, &leftovers);
		nftw(session.dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
		/* Anything but 0 asks for a fresh machine. */
		reply(OP_END, status || (in_guest && !restore_guest(programs_at_boot)), leftovers,
		      (struct blob){});
		free(leftovers.data);
	}
	request_free(&request);
	return 0;
}
