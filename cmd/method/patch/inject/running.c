// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/running.h"

#include <errno.h>
#include <fcntl.h>

#include "method/patch/inject/install.h"
#include "method/patch/inject/loader.h"
#include "method/patch/inject/pause.h"
#include "perf/counters.h"

struct exec_counter {
	pid_t pid;
	int fd;
};

static int map_memory(struct space *space, struct module_patch *patch)
{
	AUTO(pause_end) struct pause pause = {};
	int err = pause_one_thread(&pause, space);

	if (!err && space->family->injection->reads_clock && !space->directory.no_clock)
		space->directory.no_clock = !remote_may_read_clock(&pause.remote);
	return err ?: install_map(space, patch, &pause.remote);
}

static int commit(struct space *space, const struct module_patch *patch)
{
	AUTO(pause_end) struct pause pause = {};
	bool is_filled = !install_fill(space, patch);
	int err = pause_all_threads(&pause, space);

	/* With proc_mem.force_override=ptrace, only a tracer can write to code. */
	if (!err && !is_filled)
		err = install_fill(space, patch);
	if (err || !pause_move_points(&pause, &patch->module, patch_pc_in, false))
		return err ?: -EAGAIN;
	vec_for(thread, &pause.threads) {
		if (thread->state == THREAD_STOPPED)
			space_find_tid_offset(space, thread->tid);
	}
	err = install_commit(space, patch, &pause.remote);
	if (!err)
		pause_move_points(&pause, &patch->module, patch_pc_in, true);
	return err;
}

/* valgrind keeps its own list of what is mapped, and would refuse to run our memory. */
static bool is_loaded_normally(const struct space *space, const struct module *module)
{
	pid_t thread = space->code.mappings.items->thread;
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", thread);

	return process_read_aux(thread, AT_BASE) ||
	       link_leads_to(AT_FDCWD, program, module_file(space, module)->binary) > 0 ||
	       loader_find(space).stub.start;
}

static int install(struct space *space, struct module *module)
{
	AUTO(module_patch_clear) struct module_patch patch = { *module, .pages_fd = -1 };
	int err = is_loaded_normally(space, module) ? module_patch_plan(space, &patch) : -ENOEXEC;

	module->variant = patch.module.variant;
	if (!err && !patch.runs.count)
		*vec_push(&space->family->skipped) = space->pid;
	if (err || !patch.runs.count)
		return err;
	return map_memory(space, &patch) ?: commit(space, &patch);
}

/* Returns how many files it has patched. */
static int patch_process(struct patched_family *family, pid_t pid, bool is_last)
{
	AUTO(space_clear) struct space space = {};
	struct modules modules = {};
	int err = space_open(&space, family, pid);
	int count = 0;

	if (!err)
		modules_find_new(&space, &modules);
	else
		install_report_failure(&space, err);
	vec_for(module, &modules) {
		int result = install(&space, module);

		err = err ?: result;
		count += !result;
		if (result != -EAGAIN || is_last)
			install_report(&space, module, result);
		if (result == -EAGAIN || space_reread_mappings(&space))
			break;
	}
	vec_free(&modules);
	return err ?: count;
}

/* A daemon has left its parent, so the members are remembered. */
static void update_members(struct patched_family *family)
{
	AUTO(processes_clear) struct processes all = {};

	processes_list(&all);
	vec_for(pid, &family->members)
		processes_mark(&all, *pid);
	processes_mark_descendants_but(&all, family->owner);
	family->members.count = 0;
	vec_for(process, &all) {
		if (process->marked && !process_has_ended(process))
			*vec_push(&family->members) = process->pid;
	}
	for (size_t i = family->skipped.count; i--;) {
		if (!pids_have(&family->members, family->skipped.items[i]))
			vec_erase(&family->skipped, &family->skipped.items[i]);
	}
}

static int patch_member(struct patched_family *family, pid_t pid)
{
	int result = pids_have(&family->skipped, pid) ? 0 : pause_try(patch_process, family, pid);

	if (result < 0)
		*vec_push(&family->skipped) = pid;
	return result;
}

/*
 * A program may begin and end between two searches. Threads and children inherit this counter, and
 * it stays 0 until one of them runs a new program.
 */
static void count_execs(struct patched_family *family, pid_t pid)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attr),
					      .config = PERF_COUNT_SW_PAGE_FAULTS,
					      .disabled = 1,
					      .inherit = 1,
					      .exclude_kernel = 1,
					      .enable_on_exec = 1 };
	struct pids threads = {};

	process_list_threads(pid, &threads);
	vec_for(tid, &threads) {
		int fd = counter_open(&attr, *tid, -1, -1);

		if (fd >= 0)
			*vec_push(&family->exec_counters) = (struct exec_counter){ pid, fd };
		else if (fd != -ESRCH)
			family_note_gap(family, GAP_EXECS, pid, 0);
	}
	vec_free(&threads);
}

void running_note_execs(struct patched_family *family)
{
	vec_for(counter, &family->exec_counters) {
		__u64 faults = 0;

		if (!family->status->gaps[GAP_EXECS].count &&
		    read(counter->fd, &faults, sizeof(faults)) > 0 && faults)
			family_note_gap(family, GAP_EXECS, counter->pid, 0);
	}
}

/* The root goes first, so that what it forks meanwhile has the patches. */
int running_patch_family(struct patched_family *family)
{
	int err = restarts_prepare(&family->restarts) ? patch_member(family, family->root)
						      : -EOPNOTSUPP;

	if (err < 0)
		return err;
	*vec_push(&family->members) = family->root;
	update_members(family);
	vec_for(pid, &family->members) {
		count_execs(family, *pid);
		patch_member(family, *pid);
	}
	return 0;
}

void running_search(struct patched_family *family)
{
	running_note_execs(family);
	update_members(family);
	vec_for(pid, &family->members) {
		if (patch_member(family, *pid) > 0)
			family_note_gap(family, GAP_LATE, *pid, 0);
	}
}
