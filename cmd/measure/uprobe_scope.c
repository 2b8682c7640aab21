// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A probe that is tied to a process does not follow its children, and one that is tied to none
 * makes every process trap. So each process gets probes of its own: a descendant of COMMAND while
 * ptrace holds it, and a descendant of `pid` as soon as it is noticed.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "host/follower.h"
#include "host/processes.h"
#include "measure/uprobe_state.h"
#include "uprobe.skel.h"

/* Searching /proc for new children may take one part in this many of the time. */
#define SEARCH_SHARE 10
#define SEARCH_FREE_NS (2 * NS_PER_MS)

struct member {
	pid_t pid;
	int pidfd; /* where no follower reports its end */
	struct fds links;
};

struct scope {
	struct uprobes *uprobes;
	struct follower *follower;
	struct ring_buffer *bell; /* rings when a member forks, where there is no follower */
	bool rang;
	bool late;
	__u64 next_search_ns;

	pthread_mutex_t lock; /* of what follows, against the follower's thread */
	VEC(struct member) members;
	bool stopped;
	__u64 held_ns;
	size_t missed;
	int missed_err;
};

static int family_fd(const struct scope *scope)
{
	return bpf_map__fd(scope->uprobes->skel->maps.family);
}

static struct member *find_member(const struct scope *scope, pid_t pid)
{
	vec_for(member, &scope->members) {
		if (member->pid == pid)
			return member;
	}
	return NULL;
}

/* It is a member even if its probes fail, so that its children are still found. */
static int add_member(struct scope *scope, pid_t pid)
{
	struct member member = { .pid = pid, .pidfd = -1 };
	__u8 present = 1;
	int err;

	if (scope->bell) {
		member.pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
		if (member.pidfd < 0)
			return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
		bpf_map_update_elem(family_fd(scope), &pid, &present, BPF_ANY);
	}
	err = uprobes_attach(scope->uprobes, &scope->uprobes->stretches, pid, &member.links);
	if (err)
		closer_take(scope->uprobes->closer, &member.links);
	*vec_push(&scope->members) = member;
	return err;
}

static void remove_member(struct scope *scope, struct member *member)
{
	if (member->pidfd >= 0)
		bpf_map_delete_elem(family_fd(scope), &member->pid);
	fd_close(&member->pidfd);
	closer_take(scope->uprobes->closer, &member->links);
	*member = scope->members.items[--scope->members.count];
}

static void welcome(void *context, pid_t pid)
{
	struct scope *scope = context;
	__u64 start_ns = clock_now_ns();
	int err = 0;

	pthread_mutex_lock(&scope->lock);
	if (!scope->stopped && !find_member(scope, pid)) {
		err = add_member(scope, pid);
		scope->held_ns += scope->bell ? 0 : clock_now_ns() - start_ns;
	}
	if (err && err != -ESRCH) {
		scope->missed++;
		scope->missed_err = err;
	}
	pthread_mutex_unlock(&scope->lock);
}

static void dismiss(void *context, pid_t pid)
{
	struct scope *scope = context;
	struct member *member;

	pthread_mutex_lock(&scope->lock);
	member = find_member(scope, pid);
	if (member)
		remove_member(scope, member);
	pthread_mutex_unlock(&scope->lock);
}

/* The old links still fire for the process, so each call would count twice until they are closed.
 */
static void renew(void *context, pid_t pid)
{
	struct closer *closer = closer_new();
	struct scope *scope = context;
	struct member *member;

	pthread_mutex_lock(&scope->lock);
	member = find_member(scope, pid);
	if (member)
		closer_take(closer, &member->links);
	pthread_mutex_unlock(&scope->lock);
	closer_free(closer);
	dismiss(scope, pid);
	welcome(scope, pid);
}

static void dismiss_ended(struct scope *scope)
{
	for (size_t i = scope->members.count; i--;) {
		struct pollfd watch = { .fd = scope->members.items[i].pidfd, .events = POLLIN };

		if (poll(&watch, 1, 0) == 1)
			remove_member(scope, &scope->members.items[i]);
	}
}

static void find_descendants(struct scope *scope)
{
	struct kinships all = {};
	__u64 start_ns = clock_now_ns();
	int err = processes_list(&all);
	__u64 spent_ns = clock_now_ns() - start_ns;
	size_t known;

	scope->next_search_ns = spent_ns < SEARCH_FREE_NS ? 0 : start_ns + SEARCH_SHARE * spent_ns;
	scope->rang = err != 0;
	do {
		known = scope->members.count;
		vec_for(process, &all) {
			if (process->pid == getpid() || !find_member(scope, process->parent))
				continue;
			welcome(scope, process->pid);
			process->parent = -1;
		}
	} while (known != scope->members.count);
	vec_free(&all);
}

static int on_bell(void *context, void *data, size_t size)
{
	struct scope *scope = context;

	(void)size;
	scope->rang = true;
	/* The parent is 0 if it is in another pid namespace, and then it may be a stranger. */
	scope->late |= *(const __u32 *)data != 0;
	return 0;
}

int scope_service(struct scope *scope)
{
	size_t known;

	if (!scope->bell)
		return 0;
	ring_buffer__consume(scope->bell);
	dismiss_ended(scope);
	known = scope->members.count;
	if (scope->rang && clock_now_ns() >= scope->next_search_ns)
		find_descendants(scope);
	scope->late |= scope->members.count > known;
	return 0;
}

static int hang_bell(struct scope *scope)
{
	struct uprobe_bpf *skel = scope->uprobes->skel;

	scope->bell = ring_buffer__new(bpf_map__fd(skel->maps.bell), on_bell, scope, NULL);
	if (!scope->bell)
		return log_err(-errno, "cannot watch for new processes: %m; check ulimit -n");
	skel->bss->ringing = true;
	scope->uprobes->probe.fd = ring_buffer__epoll_fd(scope->bell);
	return 0;
}

static int follow_command(struct scope *scope, const struct child *child)
{
	struct follower_hooks hooks = {
		.present = welcome, .renewed = renew, .gone = dismiss, .context = scope
	};
	int err = follower_start(child->pid, &hooks, &scope->follower);

	scope->uprobes->skel->bss->held_pid = child->pid;
	if (!err)
		return 0;
	return probe_step_down(
		       scope->uprobes->config,
		       "cannot trace %s (%s), so its children are probed only once they are noticed; allow ptrace, and run bpfprof under no other tracer",
		       child->path, strerror(-err))
		       ?: hang_bell(scope);
}

static int add_root(struct scope *scope, pid_t root)
{
	AUTO_FREE char *why = NULL;
	int err;

	pthread_mutex_lock(&scope->lock);
	err = find_member(scope, root) ? 0 : add_member(scope, root);
	pthread_mutex_unlock(&scope->lock);
	if (!err)
		return 0;
	why = uprobes_explain(scope->uprobes, err);
	if (root)
		return log_err(err, "cannot probe pid %d: %s", root, why);
	return log_err(err, "cannot attach the probes: %s", why);
}

int scope_open(struct uprobes *uprobes)
{
	const struct probe_config *config = uprobes->config;
	struct scope *scope = xcalloc(1, sizeof(*scope));
	int err;

	uprobes->scope = scope;
	scope->uprobes = uprobes;
	pthread_mutex_init(&scope->lock, NULL);
	if (config->child)
		return follow_command(scope, config->child) ?: add_root(scope, config->child->pid);
	if (!config->pid)
		return add_root(scope, 0);
	err = hang_bell(scope) ?: add_root(scope, config->pid);
	if (!err)
		find_descendants(scope);
	/* A descendant may have forked between the search and joining the family. */
	scope->rang = true;
	return err;
}

void scope_add_notes(struct scope *scope, struct notes *notes)
{
	if (scope->bell)
		ring_buffer__consume(scope->bell);
	if (scope->late)
		notes_add(
			notes, "late_attach",
			"children that were forked during the run were probed once they were noticed, so their first calls may be missing; start the program as COMMAND to see all");
	pthread_mutex_lock(&scope->lock);
	if (scope->missed) {
		AUTO_FREE char *why = uprobes_explain(scope->uprobes, scope->missed_err);

		notes_add(
			notes, "missed_process",
			"the calls of %zu child processes are missing, since they could not be probed: %s",
			scope->missed, why);
	}
	pthread_mutex_unlock(&scope->lock);
}

__u64 scope_held_ns(struct scope *scope)
{
	__u64 held_ns;

	pthread_mutex_lock(&scope->lock);
	held_ns = scope->held_ns;
	pthread_mutex_unlock(&scope->lock);
	return held_ns;
}

void scope_stop(struct scope *scope)
{
	pthread_mutex_lock(&scope->lock);
	scope->stopped = true;
	while (scope->members.count)
		remove_member(scope, scope->members.items);
	pthread_mutex_unlock(&scope->lock);
}

void scope_free(struct scope *scope)
{
	scope_stop(scope);
	if (scope->follower)
		follower_free(scope->follower);
	ring_buffer__free(scope->bell);
	vec_free(&scope->members);
	pthread_mutex_destroy(&scope->lock);
	free(scope);
}
