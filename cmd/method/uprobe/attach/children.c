// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* New children get links: held by ptrace where that is possible, or else found in /proc. */
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/attach/scope_state.h"

/* Searching /proc for new children may take one part in this many of the time. */
#define SEARCH_SHARE 10
#define SEARCH_FREE_NS (2 * NS_PER_MS)

static void on_process_held(void *context, pid_t pid)
{
	__u64 start_ns = clock_now_ns();
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	if (!scope->stopped && links_add_process(&scope->links, pid))
		scope->held_ns += clock_now_ns() - start_ns;
}

/* With the lock held. */
static void forget_process(struct scope *scope, pid_t pid)
{
	struct member *member = family_find(&scope->links.family, pid);

	if (member)
		family_remove(&scope->links.family, member);
}

static void on_process_gone(void *context, pid_t pid)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	forget_process(scope, pid);
}

/*
 * The old links still fire for the process, so each call would count twice until they are closed.
 */
static void on_process_renewed(void *context, pid_t pid)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	forget_process(scope, pid);
	closer_wait(scope->uprobes->closer);
	if (!scope->stopped)
		links_add_process(&scope->links, pid);
}

static void list_members(void *context, struct pids *pids)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	if (scope_forks(scope))
		links_add_descendants(&scope->links);
	vec_for(member, &scope->links.family.members)
		*vec_push(pids) = member->pid;
}

static void begin_searching(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	scope->uprobes->skel->bss->reports_forks = true;
	links_add_descendants(&scope->links);
	scope->late =
		(struct late_children){ .searching = true, .forks_before = scope_forks(scope) };
}

int children_follow(struct scope *scope)
{
	struct follower_hooks hooks = {
		.list = list_members,
		.present = on_process_held,
		.renewed = on_process_renewed,
		.gone = on_process_gone,
		.context = scope,
	};
	int err = 0;

	if (scope->follower || scope->late.searching)
		return 0;
	if (scope->uprobes->config->child)
		err = follower_start(scope->root, &hooks, &scope->follower);
	if (!scope->follower)
		begin_searching(scope);
	return err;
}

int children_search(struct scope *scope)
{
	struct late_children *late = &scope->late;
	__u64 forks = scope_forks(scope);
	__u64 start_ns = clock_now_ns();
	__u64 spent_ns;

	if (!late->searching || forks == late->forks_searched)
		return MONITOR_PERIOD_MS;
	if (start_ns < late->next_search_ns)
		return (int)MIN((late->next_search_ns - start_ns) / NS_PER_MS + 1,
				MONITOR_PERIOD_MS);
	late->found += links_add_descendants(&scope->links);
	late->forks_searched = forks;
	spent_ns = clock_now_ns() - start_ns;
	late->next_search_ns = spent_ns < SEARCH_FREE_NS ? 0 : start_ns + SEARCH_SHARE * spent_ns;
	return MONITOR_PERIOD_MS;
}

void children_add_notes(const struct scope *scope, struct notes *notes)
{
	const struct late_children *late = &scope->late;
	__u64 forks = MAX(late->forks_searched, late->forks_before) - late->forks_before;
	const char *remedy = scope->uprobes->config->child
				     ? "allow ptrace, or use 'pid all'"
				     : "use 'pid all', or start the program as COMMAND";

	if (late->found)
		notes_add(
			notes, NOTE_LATE_ATTACH,
			"%zu process%s forked during the run and probed only once noticed, so early calls may be missing; %s",
			late->found, late->found == 1 ? " was" : "es were", remedy);
	if (late->searching && forks > late->found)
		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"%llu process%s ended before being probed, so all calls there are missing; %s",
			forks - late->found, forks - late->found == 1 ? "" : "es", remedy);
}
