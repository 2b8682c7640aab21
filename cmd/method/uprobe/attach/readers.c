// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Who reads a marked file, and so must not get its breakpoints; and who is about to run it. */
#include <elf.h>

#include "base/file.h"
#include "method/uprobe/attach/detached.h"
#include "method/uprobe/attach/file_users.h"
#include "method/follow/keeper.h"
#include "method/uprobe/attach/monitor_state.h"
#include "target/func/process_files.h"

/* libdwfl's mapping of a file is writable, and the kernel puts no breakpoint there. */
static bool is_profiler(const struct monitor *monitor, pid_t pid)
{
	char own_name[PROCESS_NAME_SIZE];
	char name[PROCESS_NAME_SIZE];

	process_name(monitor->owner, own_name);
	process_name(pid, name);
	return !strcmp(name, own_name) || !strcmp(name, KEEPER_NAME) ||
	       !strcmp(name, DETACHED_NAME);
}

/* Its loader, if it has one, cannot be told from its other code. */
static bool is_static(pid_t tid)
{
	__u64 value;
	__u64 bias;

	return !process_read_dynamic(tid, DT_NEEDED, &value, &bias);
}

static void add_reader(struct monitor *monitor, struct probed_file *file, pid_t pid, pid_t opener)
{
	struct reader reader = { pid, opener, opener && is_static(opener) };

	if (!file->readers.count && file->may_untie) {
		file->status->reader = pid;
		process_name(pid, file->status->reader_name);
	}
	*vec_push(&file->readers) = reader;
	file->status->had_static_reader |= reader.is_static;
	monitor->has_new_users = true;
}

/* After the start, a process can have the file without an event only by inheriting it. */
void readers_find(struct monitor *monitor)
{
	struct processes all = {};

	processes_list(&all);
	vec_for(process, &all) {
		if (processes_find(&monitor->known, process->pid) ||
		    is_profiler(monitor, process->pid))
			continue;
		vec_for(file, &monitor->links.files) {
			if (file->status->is_marked &&
			    file_use_by(process->pid, file->binary) == USE_READS)
				add_reader(monitor, file, process->pid, 0);
		}
	}
	processes_clear(&monitor->known);
	monitor->known = all;
}

/* Until open() has returned, /proc does not show the file. It sleeps only in state D meanwhile. */
static bool may_be_opening(pid_t tid)
{
	struct process thread;

	return tid && process_read(tid, &thread) && !strchr("STtZX", thread.state);
}

/* Returns whether any has gone. */
static bool review_file(struct monitor *monitor, struct probed_file *file)
{
	size_t before = file->readers.count;
	size_t kept = 0;

	vec_for(reader, &file->readers) {
		enum file_use use;

		reader->opener = may_be_opening(reader->opener) ? reader->opener : 0;
		use = reader->opener ? USE_READS : file_use_by(reader->pid, file->binary);
		if (use == USE_READS || use == USE_HIDDEN || (use == USE_RUNS && reader->is_static))
			file->readers.items[kept++] = *reader;
		if (use != USE_RUNS ||
		    (monitor->root && !family_find(&monitor->links.family, reader->pid)))
			continue;
		/* It has loaded the file by itself. valgrind does, and runs copies of the code. */
		if (reader->is_static) {
			file->status->static_loader = reader->pid;
		} else {
			monitor->status->late++;
			*vec_push(&file->starting) = reader->pid;
		}
	}
	file->readers.count = kept;
	return kept < before;
}

void readers_review(struct monitor *monitor)
{
	bool any_gone = false;

	vec_for(file, &monitor->links.files) {
		size_t kept = 0;

		vec_for(pid, &file->starting) {
			struct process process;

			if (process_read(*pid, &process) &&
			    file_run_by(*pid, file->binary) != USE_RUNS)
				file->starting.items[kept++] = *pid;
		}
		file->starting.count = kept;
		any_gone |= review_file(monitor, file);
	}
	if (!any_gone)
		return;
	monitor->has_new_users = true;
	readers_find(monitor);
}

static pid_t process_of(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);
	char value[16];

	return file_read_field(value, sizeof(value), path, "Tgid") ? 0
								   : (pid_t)strtol(value, NULL, 10);
}

static void on_start(struct monitor *monitor, struct probed_file *file, pid_t pid)
{
	size_t kept = 0;

	vec_for(reader, &file->readers) {
		if (reader->pid != pid)
			file->readers.items[kept++] = *reader;
	}
	file->readers.count = kept;
	if (!pids_have(&file->starting, pid))
		*vec_push(&file->starting) = pid;
	monitor->has_new_users = true;
}

static void on_open(struct monitor *monitor, struct probed_file *file,
		    const struct open_event *event)
{
	pid_t pid = process_of(event->tid);

	if (pid && event->kind == OPEN_START)
		on_start(monitor, file, pid);
	/* A program that reads its own file would lose its counts, and sees its code in any case.
	 */
	else if (pid && file_run_by(pid, file->binary) != USE_RUNS && !is_profiler(monitor, pid))
		add_reader(monitor, file, pid, event->tid);
	if (event->tid || event->kind == OPEN_START)
		return;
	/* Nothing tells when such a reader has gone, and nor can a link be tied to its like. */
	if (monitor->root)
		file->may_untie = false;
	else
		file->status->hidden_readers++;
}

void readers_take_events(struct monitor *monitor)
{
	struct open_events events = {};
	bool any_closed = false;

	opens_take(monitor->opens, &events);
	vec_for(event, &events) {
		struct probed_file *file = &monitor->links.files.items[event->file];

		if (!file->status->is_marked)
			continue;
		if (event->kind == OPEN_READ || event->kind == OPEN_START)
			on_open(monitor, file, event);
		vec_for(reader, &file->readers) {
			if (event->kind == OPEN_CLOSED && reader->opener == event->tid)
				reader->opener = 0;
			any_closed |= event->kind == OPEN_CLOSED;
		}
	}
	vec_free(&events);
	if (any_closed)
		readers_review(monitor);
}
