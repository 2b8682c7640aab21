// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* New children get links: held by ptrace where that is possible, or else found in /proc. */
#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "method/follow/ptrace_users.h"
#include "method/uprobe/attach/file_users.h"
#include "method/uprobe/attach/monitor_state.h"
#include "method/uprobe/semaphores.h"

/* Searching /proc for new children may take one part in this many of the time. */
#define SEARCH_SHARE 10
#define SEARCH_FREE_NS (2 * NS_PER_MS)

/* It is new, or has run a new program. */
static void on_process_held(void *context, pid_t pid)
{
	struct monitor *monitor = context;
	AUTO_LOCK(&monitor->lock);
	struct member *member = family_find(&monitor->links.family, pid);

	if (monitor->stopped)
		return;
	if (member) {
		member->may_exec_unseen = false;
		links_update_member(&monitor->links, member);
	} else {
		links_add_process(&monitor->links, pid);
	}
}

static void forget_process(struct monitor *monitor, pid_t pid)
{
	struct member *member = family_find(&monitor->links.family, pid);

	if (member)
		family_remove(&monitor->links.family, member);
}

static void on_process_gone(void *context, pid_t pid)
{
	struct monitor *monitor = context;
	AUTO_LOCK(&monitor->lock);

	forget_process(monitor, pid);
}

/*
 * The old links still fire for the process, so each call would count twice until they are closed.
 */
static void on_process_renewed(void *context, pid_t pid)
{
	struct monitor *monitor = context;
	AUTO_LOCK(&monitor->lock);

	forget_process(monitor, pid);
	closer_wait(monitor->uprobes->closer);
	if (!monitor->stopped)
		links_add_process(&monitor->links, pid);
}

static __u64 forks_so_far(const struct monitor *monitor)
{
	return __atomic_load_n(&monitor->uprobes->skel->bss->forks, __ATOMIC_RELAXED);
}

static void list_members(void *context, struct pids *pids)
{
	struct monitor *monitor = context;
	AUTO_LOCK(&monitor->lock);

	if (forks_so_far(monitor))
		links_add_descendants(&monitor->links);
	family_list(&monitor->links.family, pids);
}

static void account(struct monitor *monitor, __u64 forks, size_t found)
{
	struct child_search *search = &monitor->search;

	search->unfound += (__s64)(forks - search->forks) - (__s64)found;
	search->forks = forks;
	monitor->status->late += found;
	monitor->status->missed += MAX(search->unfound, 0);
	search->unfound = MIN(search->unfound, 0);
}

static void begin_search(struct monitor *monitor)
{
	struct child_search *search = &monitor->search;

	monitor->uprobes->skel->bss->reports_forks = true;
	links_add_descendants(&monitor->links);
	search->is_on = true;
	search->forks = forks_so_far(monitor);
	/* One that was forked during that search is missing from the count of forks. */
	account(monitor, search->forks, links_add_descendants(&monitor->links));
}

/* Returns whether a library with semaphores may yet be loaded. */
static bool raise_semaphores(struct monitor *monitor, pid_t pid)
{
	AUTO_LOCK(&monitor->lock);

	return !monitor->stopped && semaphores_raise(monitor->uprobes, pid).awaits_library;
}

static void search_instead(struct monitor *monitor)
{
	AUTO_LOCK(&monitor->lock);

	if (monitor->stopped)
		return;
	monitor->status->follow_err = -EBUSY;
	vec_for(member, &monitor->links.family.members) {
		member->may_exec_unseen = true;
		links_update_member(&monitor->links, member);
	}
	begin_search(monitor);
	opens_hold_starts(monitor->opens, true);
}

static enum follow_step after_exec(void *context, pid_t pid)
{
	bool awaits_library = raise_semaphores(context, pid);

	if (!process_uses_ptrace(pid))
		return awaits_library ? FOLLOW_CALLS : FOLLOW_RUN;
	search_instead(context);
	return FOLLOW_END;
}

static enum follow_step before_call(void *context, pid_t tid,
				    const struct __ptrace_syscall_info *call)
{
	return thread_is_in_loader(tid) &&
			       (call->entry.nr != SYS_mprotect || raise_semaphores(context, tid))
		       ? FOLLOW_CALLS
		       : FOLLOW_RUN;
}

/* A process in execve() holds a lock that PTRACE_SEIZE needs, so none may wait for us meanwhile. */
static void start_follower(struct monitor *monitor)
{
	struct follower_hooks hooks = {
		.list = list_members,
		.present = on_process_held,
		.renewed = on_process_renewed,
		.gone = on_process_gone,
		.after_exec = after_exec,
		.before_call = before_call,
		.context = monitor,
		.held_ns = &monitor->status->held_ns,
	};

	opens_hold_starts(monitor->opens, false);
	pthread_mutex_unlock(&monitor->lock);
	monitor->status->follow_err = follower_start(monitor->root, &hooks, &monitor->follower);
	pthread_mutex_lock(&monitor->lock);
}

void children_follow(struct monitor *monitor)
{
	struct child_search *search = &monitor->search;

	if (monitor->follower || search->is_on)
		return;
	if (monitor->uprobes->config->child && !monitor->status->follow_err)
		start_follower(monitor);
	/* Some may have run a new program since they got their links. */
	monitor->has_new_users = true;
	if (!monitor->follower)
		begin_search(monitor);
}

void children_count_missed(struct monitor *monitor)
{
	if (monitor->search.is_on)
		account(monitor, forks_so_far(monitor), 0);
}

void children_let_go(struct monitor *monitor)
{
	struct follower *follower = take_ptr(monitor->follower);

	children_count_missed(monitor);
	monitor->search = (struct child_search){};
	monitor->uprobes->skel->bss->reports_forks = false;
	if (!follower)
		return;
	pthread_mutex_unlock(&monitor->lock);
	follower_free(follower);
	pthread_mutex_lock(&monitor->lock);
}

int children_search(struct monitor *monitor, bool now)
{
	struct child_search *search = &monitor->search;
	__u64 execs = __atomic_load_n(&monitor->uprobes->skel->bss->execs, __ATOMIC_RELAXED);
	__u64 forks = forks_so_far(monitor);
	__u64 start_ns = clock_now_ns();
	__u64 spent_ns;

	if (!search->is_on || (forks == search->forks && execs == search->execs))
		return MONITOR_PERIOD_MS;
	if (!now && start_ns < search->next_ns)
		return (int)MIN((search->next_ns - start_ns) / NS_PER_MS + 1, MONITOR_PERIOD_MS);
	vec_for(member, &monitor->links.family.members) {
		if (execs != search->execs)
			links_update_member(&monitor->links, member);
	}
	search->execs = execs;
	account(monitor, forks, links_add_descendants(&monitor->links));
	spent_ns = clock_now_ns() - start_ns;
	search->next_ns = spent_ns < SEARCH_FREE_NS ? 0 : start_ns + SEARCH_SHARE * spent_ns;
	return MONITOR_PERIOD_MS;
}
