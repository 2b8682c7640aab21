// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which kind of link each file gets. An untied one reaches every child from its start, and costs
 * idle ones nothing, but would also give a reader such as git its breakpoints. So a file has one
 * only while every open of it waits for the keeper and nobody reads it, and otherwise a link for
 * each process. Under `pid all` a file whose opens cannot be held has one all the same.
 */
#include <errno.h>

#include "base/clock.h"
#include "host/caps.h"
#include "method/uprobe/attach/file_users.h"
#include "method/uprobe/attach/monitor_state.h"
#include "method/uprobe/semaphores.h"

/* A family that forks all the time never stands still. The probes follow it from there on. */
#define FIRST_SEARCHES 3

static int gather_family(struct monitor *monitor, struct processes *all)
{
	struct family *family = &monitor->links.family;
	struct pids members = {};
	struct member *root;
	int err = monitor->root ? family_add(family, monitor->root, &root) : 0;

	for (int i = 0; !err && monitor->uprobes->config->pid && i < FIRST_SEARCHES; i++) {
		if (!links_add_descendants(&monitor->links))
			break;
	}
	vec_for(member, &family->members)
		member->may_exec_unseen = true;
	family_list(family, &members);
	err = err ?: family_mark(monitor->uprobes->skel, &members, all);
	vec_free(&members);
	return err;
}

/* Where a process is hidden from us, a program is taken to be ours, and a library to be shared. */
static bool outsider_runs(const struct processes *all, const struct binary *binary)
{
	vec_for(process, all) {
		enum file_use use = process->marked ? USE_NONE : file_run_by(process->pid, binary);

		if (use == USE_RUNS || (use == USE_HIDDEN && binary->is_library))
			return true;
	}
	return false;
}

/* The kernel's return probe would be as dangerous to an outsider, who has not agreed to it. */
static void choose(struct monitor *monitor, const struct processes *all, struct probed_file *file)
{
	const struct binary *binary = file->binary;
	bool is_shared = (monitor->root || binary->is_library) && outsider_runs(all, binary);
	bool is_machine_wide =
		file_is_system_library(binary) && (is_shared || !in_initial_pid_namespace());
	/* One is for fanotify, and the other for seeing what an opener does with the file. */
	bool can_hold = caps_have(NEED_SYS_ADMIN | NEED_SYS_PTRACE);

	file->wants_links = true;
	file->may_untie = !monitor->root || (!is_shared && family_is_recognisable(all) &&
					     !uprobes_any_point_has(monitor->uprobes, POINT_FAST));
	/* Such a semaphore is raised while ptrace holds each process that loads the file. */
	if (monitor->uprobes->config->child &&
	    semaphores_are_ambiguous(monitor->uprobes, file->range))
		file->may_untie = false;
	/* Only its open tells a member that reads a library from one that loads it. */
	if (can_hold && !is_machine_wide && (file->may_untie || binary->is_library))
		file->status->is_marked =
			opens_mark(monitor->opens, file - monitor->links.files.items, binary);
	file->may_untie &= file->status->is_marked || !monitor->root;
}

static enum linking wanted(const struct probed_file *file)
{
	if (!file->wants_links)
		return LINKS_NONE;
	return file->may_untie && !file->readers.count ? LINKS_UNTIED : LINKS_EACH;
}

static bool is_due(const struct probed_file *file, enum linking linking)
{
	return wanted(file) == linking && file->status->linking != linking;
}

/* Under `pid all`, the family is whoever runs a file, for as long as that has no untied link. */
static void gather_runners(struct monitor *monitor)
{
	AUTO(processes_clear) struct processes all = {};

	processes_list(&all);
	vec_for(process, &all) {
		if (process->pid == monitor->owner || process->pid == getpid())
			continue;
		vec_for(file, &monitor->links.files) {
			if (wanted(file) == LINKS_EACH &&
			    file_run_by(process->pid, file->binary) == USE_RUNS)
				links_add_process(&monitor->links, process->pid);
		}
	}
}

static void hold_starts(struct monitor *monitor)
{
	bool holds = monitor->search.is_on;

	vec_for(file, &monitor->links.files)
		holds |= file->awaited_ns != 0;
	opens_hold_starts(monitor->opens, holds && !monitor->stopped);
}

static void update_members(struct monitor *monitor)
{
	struct links *links = &monitor->links;

	monitor->has_new_users = false;
	if (!links_find(links, LINKS_EACH))
		return;
	children_search(monitor, true);
	vec_for(file, &links->files) {
		vec_for(pid, &file->starting) {
			if (!monitor->root && file->status->linking == LINKS_EACH)
				links_add_process(links, *pid);
		}
	}
	vec_for(member, &links->family.members)
		links_update_member(links, member);
}

static int tie(struct monitor *monitor)
{
	bool starts_follower = monitor->uprobes->config->child && !monitor->follower &&
			       !monitor->search.is_on && !monitor->uprobes->is_first_attach;
	struct probed_file *unprobed = NULL;
	__u64 start_ns = clock_now_ns();
	int err = 0;

	links_begin_handover(&monitor->links, LINKS_EACH);
	vec_for(file, &monitor->links.files) {
		if (!is_due(file, LINKS_EACH))
			continue;
		unprobed = file->status->linking ? unprobed : file;
		err = links_attach_file(&monitor->links, file, LINKS_EACH) ?: err;
	}
	if (!monitor->root)
		gather_runners(monitor);
	children_follow(monitor);
	/* No exec waits while the follower starts, and after a writer no other link is in place. */
	if (unprobed && starts_follower)
		unprobed->status->unprobed_ns += clock_now_ns() - start_ns;
	/* Those that have been let in to run a file need their links before the untied one goes. */
	hold_starts(monitor);
	readers_take_events(monitor);
	update_members(monitor);
	return err;
}

static int untie(struct monitor *monitor)
{
	int err = 0;

	links_begin_handover(&monitor->links, LINKS_UNTIED);
	vec_for(file, &monitor->links.files) {
		enum linking before = file->status->linking;
		int result = is_due(file, LINKS_UNTIED)
				     ? links_attach_file(&monitor->links, file, LINKS_UNTIED)
				     : 0;

		if (!result)
			continue;
		err = result;
		file->may_untie = false;
		file->status->linking = before;
	}
	if (links_find(&monitor->links, LINKS_EACH))
		return err;
	children_let_go(monitor);
	if (!monitor->root)
		family_clear(&monitor->links.family);
	return err;
}

static bool any_is_due(const struct monitor *monitor, enum linking linking)
{
	vec_for(file, &monitor->links.files) {
		if (is_due(file, linking))
			return true;
	}
	return false;
}

int linking_start(struct monitor *monitor)
{
	AUTO(processes_clear) struct processes all = {};
	int err = gather_family(monitor, &all);
	bool any_marked = false;

	if (err)
		return err;
	vec_for(file, &monitor->links.files) {
		choose(monitor, &all, file);
		any_marked |= file->status->is_marked;
	}
	if (any_marked)
		readers_find(monitor);
	err = untie(monitor);
	if (!err && any_is_due(monitor, LINKS_EACH))
		err = tie(monitor);
	/* There were no earlier links to wait for. */
	monitor->uprobes->skel->bss->handover = 0;
	monitor->uprobes->is_first_attach = false;
	return !monitor->root && err == -ESRCH ? 0 : err;
}

bool linking_step(struct monitor *monitor)
{
	vec_for(file, &monitor->links.files)
		file->may_untie &= !monitor->uprobes->skel->bss->outsider_hits;
	if (any_is_due(monitor, LINKS_EACH)) {
		tie(monitor);
	} else if (any_is_due(monitor, LINKS_UNTIED)) {
		untie(monitor);
	} else {
		if (monitor->has_new_users)
			update_members(monitor);
		hold_starts(monitor);
		return false;
	}
	links_end_handover(&monitor->links);
	return true;
}
