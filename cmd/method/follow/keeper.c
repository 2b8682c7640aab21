// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/follow/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"

struct question {
	keeper_request *request;
	size_t size; /* of the argument, which follows */
};

struct reply {
	__s64 result;
	size_t count; /* of the pids, which follow */
};

static bool transfer(int fd, void *data, size_t size, bool sends)
{
	for (size_t done = 0; done < size;) {
		char *rest = (char *)data + done;
		ssize_t moved = sends ? send(fd, rest, size - done, MSG_NOSIGNAL)
				      : recv(fd, rest, size - done, 0);

		if (moved > 0)
			done += moved;
		else if (!moved || errno != EINTR)
			return false;
	}
	return true;
}

void close_all_but(const struct fds *kept)
{
	AUTO(closedirp) DIR *folder = opendir("/proc/thread-self/fd");

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		bool stays = fd <= STDERR_FILENO || fd == dirfd(folder);

		vec_for(other, kept)
			stays |= *other == fd;
		if (!stays)
			close(fd);
	}
}

static void become_keeper(const struct fds *kept, int socket)
{
	struct fds all = {};
	int nothing;

	setsid();
	prctl(PR_SET_NAME, KEEPER_NAME);
	/* Whoever reads bpfprof's output waits until all its writers have closed it. */
	close(STDIN_FILENO);
	nothing = open("/", O_PATH);
	dup2(nothing, STDOUT_FILENO);
	dup2(nothing, STDERR_FILENO);
	*vec_push(&all) = socket;
	vec_for(fd, kept)
		*vec_push(&all) = *fd;
	close_all_but(&all);
	vec_free(&all);
}

int keeper_start(struct keeper *keeper, const struct fds *kept, void (*run)(void *context, int fd),
		 void *context)
{
	sigset_t blocked;
	sigset_t before;
	int ends[2];
	int err;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	sigfillset(&blocked);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	keeper->pid = fork();
	if (!keeper->pid) {
		close(ends[0]);
		become_keeper(kept, ends[1]);
		run(context, ends[1]);
		_exit(0);
	}
	err = keeper->pid < 0 ? -errno : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	keeper->fd = ends[0];
	return err;
}

__s64 keeper_call(const struct keeper *keeper, keeper_request *request, const void *argument,
		  size_t size, struct pids *answer)
{
	struct question question = { request, size };
	AUTO_FREE pid_t *pids = NULL;
	struct reply reply;

	if (!transfer(keeper->fd, &question, sizeof(question), true) ||
	    !transfer(keeper->fd, (void *)argument, size, true) ||
	    !transfer(keeper->fd, &reply, sizeof(reply), false))
		return -EPIPE;
	pids = xcalloc(reply.count, sizeof(*pids));
	if (!transfer(keeper->fd, pids, reply.count * sizeof(*pids), false))
		return -EPIPE;
	for (size_t i = 0; answer && i < reply.count; i++)
		*vec_push(answer) = pids[i];
	return reply.result;
}

bool keeper_serve(int fd, void *context)
{
	AUTO_FREE void *argument = NULL;
	struct question question;
	struct pids answer = {};
	struct reply reply;
	bool is_sent;

	if (!transfer(fd, &question, sizeof(question), false))
		return false;
	argument = xcalloc(1, question.size);
	if (!transfer(fd, argument, question.size, false))
		return false;
	reply.result = question.request(context, argument, &answer);
	reply.count = answer.count;
	is_sent = transfer(fd, &reply, sizeof(reply), true) &&
		  transfer(fd, answer.items, answer.count * sizeof(*answer.items), true);
	vec_free(&answer);
	return is_sent;
}

void keeper_end(struct keeper *keeper)
{
	shutdown(keeper->fd, SHUT_RDWR);
	fd_close(&keeper->fd);
	while (keeper->pid > 0 && waitpid(keeper->pid, NULL, 0) < 0 && errno == EINTR)
		;
	keeper->pid = 0;
}

bool keeper_has_thread(pid_t tid)
{
	char name[PROCESS_NAME_SIZE];

	process_name(tid, name);
	return !strcmp(name, KEEPER_NAME);
}
