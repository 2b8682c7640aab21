// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/stack/spaces.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "host/processes.h"

#define BUFFER_BYTES (512UL << 10)

struct mmap_report {
	struct perf_event_header header;
	__u32 pid, tid;
	__u64 start, length, offset;
	__u32 major, minor;
	__u64 inode, generation;
	__u32 protection, flags;
	char path[];
};

/* The place of the first space that began later, or is of a higher pid. */
static size_t place_after(const struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	return vec_lower_bound(space, &spaces->all,
			       space->pid == pid ? space->since_ns <= time_ns : space->pid < pid);
}

static bool has_pid_at(const struct spaces *spaces, size_t place, pid_t pid)
{
	return place < spaces->all.count && spaces->all.items[place].pid == pid;
}

static struct space *begin_space(struct spaces *spaces, pid_t pid, __u64 time_ns, bool is_whole)
{
	size_t place = place_after(spaces, pid, time_ns);
	struct space space = { .pid = pid, .since_ns = time_ns, .is_whole = is_whole };
	struct space *items;

	if (has_pid_at(spaces, place, pid))
		space.until_ns = spaces->all.items[place].since_ns;
	if (has_pid_at(spaces, place - 1, pid))
		spaces->all.items[place - 1].until_ns = time_ns;
	vec_push(&spaces->all);
	items = spaces->all.items;
	memmove(items + place + 1, items + place, (spaces->all.count - 1 - place) * sizeof(*items));
	items[place] = space;
	return &items[place];
}

/* A process that no report has named was there from the start. */
static struct space *space_at(struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	size_t place = place_after(spaces, pid, time_ns);

	return has_pid_at(spaces, place - 1, pid) ? &spaces->all.items[place - 1]
						  : begin_space(spaces, pid, 0, false);
}

static bool is_kept(__u64 inode, const char *path)
{
	return inode || !strcmp(path, VDSO_PATH);
}

/* Adds what /proc shows, behind what has been reported. It is too late once the space has ended. */
static void complete(struct spaces *spaces, struct space *space)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	__auto_type reported = space->files;

	if (space->is_whole || space->until_ns)
		return;
	space->is_whole = true;
	process_read_all_mappings(space->pid, &mappings);
	memset(&space->files, 0, sizeof(space->files));
	vec_for(mapping, &mappings) {
		if (mapping->is_executable && is_kept(mapping->inode, mapping->path))
			*vec_push(&space->files) = (struct mapped_file){
				mapping->start,	 mapping->end,
				mapping->offset, mapping->inode,
				mapping->dev,	 .path = names_intern(&spaces->paths, mapping->path)
			};
	}
	vec_for(file, &reported)
		*vec_push(&space->files) = *file;
	vec_free(&reported);
}

static void take_fork(struct spaces *spaces, const struct task_report *report, __u64 time_ns)
{
	struct space *parent = space_at(spaces, (pid_t)report->parent, time_ns);
	struct space copy;
	struct space *child;

	complete(spaces, parent);
	copy = *parent;
	child = begin_space(spaces, (pid_t)report->pid, time_ns, copy.is_whole && copy.files.count);
	child->is_descendant = copy.is_descendant;
	vec_for(file, &copy.files)
		*vec_push(&child->files) = *file;
}

static void take_exec(struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	bool is_descendant = space_at(spaces, pid, time_ns)->is_descendant;

	begin_space(spaces, pid, time_ns, true)->is_descendant = is_descendant;
}

static void take_mapping(struct spaces *spaces, const struct mmap_report *report, __u64 time_ns)
{
	struct space *space = space_at(spaces, (pid_t)report->pid, time_ns);
	struct mapped_file new = { report->start,
				   report->start + report->length,
				   report->offset,
				   report->inode,
				   makedev(report->major, report->minor),
				   names_intern(&spaces->paths, report->path),
				   time_ns };

	/* A library that is loaded again and again takes one entry. */
	for (size_t i = space->files.count; i--;) {
		const struct mapped_file *old = &space->files.items[i];

		if (!memcmp(old, &new, offsetof(struct mapped_file, since_ns)))
			return;
		if (old->start < new.end &&new.start < old->end)
			break;
	}
	*vec_push(&space->files) = new;
}

static bool take_report(void *context, int cpu, const struct ring_sample *record)
{
	const struct perf_event_header *header = &record->header;
	const struct task_report *task = (const void *)header;
	const struct mmap_report *mapping = (const void *)header;
	__u64 time_ns = ((const __u64 *)header)[header->size / sizeof(__u64) - 1];
	struct spaces *spaces = context;

	(void)cpu;
	/* It is in another pid namespace. */
	if ((pid_t)task->pid <= 0)
		return true;
	if (header->type == PERF_RECORD_MMAP2 && is_kept(mapping->inode, mapping->path))
		take_mapping(spaces, mapping, time_ns);
	else if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC)
		take_exec(spaces, (pid_t)task->pid, time_ns);
	else if (header->type == PERF_RECORD_FORK && task->pid != task->parent)
		take_fork(spaces, task, time_ns);
	else if (header->type == PERF_RECORD_EXIT && task->pid == task->tid)
		space_at(spaces, (pid_t)task->pid, time_ns)->exited_ns = time_ns;
	return true;
}

/* Its mappings could be read again, but not whose descendant it was. */
static bool has_outlived_first_thread(const struct space *space)
{
	return space->is_descendant && !space->until_ns && !kill(space->pid, 0);
}

static void drop_where(struct spaces *spaces, __u64 ended_before_ns)
{
	size_t kept = 0;

	vec_for(space, &spaces->all) {
		__u64 ended_ns = space->exited_ns ?: space->until_ns ?: UINT64_MAX;

		if (ended_before_ns == UINT64_MAX ||
		    (ended_ns < ended_before_ns && !has_outlived_first_thread(space)))
			vec_free(&space->files);
		else
			spaces->all.items[kept++] = *space;
	}
	spaces->all.count = kept;
}

static void read_descendants(struct spaces *spaces)
{
	AUTO(processes_clear) struct processes all = {};

	if (spaces->root)
		processes_list(&all);
	processes_mark(&all, spaces->root);
	processes_mark_descendants(&all);
	vec_for(process, &all) {
		struct space *space = process->marked ? space_at(spaces, process->pid, 0) : NULL;

		if (!space)
			continue;
		space->is_descendant = true;
		complete(spaces, space);
	}
}

void spaces_update(struct spaces *spaces)
{
	spaces->updated_ns = clock_now_ns();
	rings_drain(spaces->reports, take_report, spaces);
	/* With a report missing, any of them may be out of date. */
	if (spaces->lost != spaces->reports->lost) {
		drop_where(spaces, UINT64_MAX);
		read_descendants(spaces);
	}
	spaces->lost = spaces->reports->lost;
}

int spaces_open(struct spaces *spaces, pid_t pid)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_id_all = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
	};
	int err = rings_open(attr, BUFFER_BYTES, &spaces->reports);

	if (err == -EACCES && pid)
		err = rings_open_on_family(attr, pid, BUFFER_BYTES, &spaces->reports);
	if (err)
		return err;
	rings_enable(spaces->reports, true);
	spaces->root = pid;
	read_descendants(spaces);
	return 0;
}

static struct space *updated_space_at(struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	if (time_ns >= spaces->updated_ns)
		spaces_update(spaces);
	return space_at(spaces, pid, time_ns);
}

bool spaces_is_descendant(struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	return updated_space_at(spaces, pid, time_ns)->is_descendant;
}

const struct space *spaces_whole(struct spaces *spaces, pid_t pid, __u64 time_ns)
{
	struct space *space = updated_space_at(spaces, pid, time_ns);

	complete(spaces, space);
	return space;
}

const struct mapped_file *spaces_find(struct spaces *spaces, pid_t pid, __u64 time_ns,
				      __u64 address)
{
	const struct space *space = spaces_whole(spaces, pid, time_ns);

	for (size_t i = space->files.count; i--;) {
		const struct mapped_file *file = &space->files.items[i];

		if (file->since_ns <= time_ns && address >= file->start && address < file->end)
			return file;
	}
	return NULL;
}

void spaces_forget(struct spaces *spaces, __u64 before_ns)
{
	if (before_ns > AFTERLIFE_NS)
		drop_where(spaces, before_ns - AFTERLIFE_NS);
}

void spaces_clear(struct spaces *spaces)
{
	drop_where(spaces, UINT64_MAX);
	vec_free(&spaces->all);
	names_clear(&spaces->paths);
	rings_freep(&spaces->reports);
}
