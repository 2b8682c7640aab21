// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Ends the processes that a test left running, and looks for breakpoints that stayed in them. */
#include "processes.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STAT_FLAGS 9
#define STAT_THREADS 20
#define STAT_BLOCKED 32
/* Signals 1 to 31, less SIGKILL and SIGSTOP. */
#define ALL_SIGNALS 0x7ffbfeff
#define PF_EXITING 4
#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_FILE (1ULL << 61)
/* Less than machine.py waits for a reply. A guest needs no limit, since it is rebooted. */
#define HOST_WAIT_SECONDS 45

struct process {
	pid_t pid;
	pid_t parent;
	char comm[16];
	bool has_ended;
	bool is_exiting;
	bool blocks_all_signals;
};

struct processes {
	struct process *all;
	size_t count;
};

struct mapping {
	unsigned long start, end, offset;
	const char *path;
};

static int open_proc(pid_t pid, const char *name)
{
	char path[96];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool read_process(pid_t pid, struct process *process)
{
	int fd = open_proc(pid, "stat");
	char line[512] = "", *comm, *field;
	long fields[STAT_BLOCKED + 1];
	char state;

	if (fd < 0)
		return false;
	field = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	close(fd);
	comm = strchr(line, '(');
	if (!field || !comm)
		return false;
	*field = '\0';
	state = field[2];
	*process = (struct process){ .pid = pid, .parent = (pid_t)strtol(field + 3, &field, 10) };
	snprintf(process->comm, sizeof(process->comm), "%s", comm + 1);
	for (int number = 5; number <= STAT_BLOCKED; number++)
		fields[number] = strtol(field, &field, 10);
	process->blocks_all_signals = fields[STAT_BLOCKED] == ALL_SIGNALS;
	process->is_exiting = fields[STAT_FLAGS] & PF_EXITING;
	/* A leader is a zombie before its threads are, and the last of them closes the files. */
	process->has_ended = state == 'Z' && fields[STAT_THREADS] <= 1;
	return true;
}

static void list_processes(struct processes *list)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;

	if (!proc)
		err(1, "cannot list /proc");
	while ((entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		list->all = reallocarray(list->all, list->count + 1, sizeof(*list->all));
		if (!list->all)
			err(1, "cannot list /proc");
		if (pid > 0 && read_process(pid, &list->all[list->count]))
			list->count++;
	}
	closedir(proc);
}

/* Fills @list, and returns false if there is no descendant, not even a zombie. */
static bool list_descendants(struct processes *list)
{
	pid_t parent = getpid(), reaped;
	size_t found = 0;

	list->count = 0;
	while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
		;
	if (reaped < 0)
		return false;
	list_processes(list);
	for (size_t next = 0;; parent = list->all[next++].pid) {
		for (size_t i = found; i < list->count; i++) {
			struct process process = list->all[i];

			if (process.parent == parent) {
				list->all[i] = list->all[found];
				list->all[found++] = process;
			}
		}
		if (next == found)
			break;
	}
	list->count = found;
	return true;
}

static bool may_hold_probes(const struct process *process)
{
	/* /proc stops listing the files of an exiting process before they are released. */
	bool holds = process->is_exiting;
	char pattern[32];
	glob_t fds = {};

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", process->pid);
	glob(pattern, GLOB_NOSORT, NULL, &fds);
	for (size_t i = 0; i < fds.gl_pathc && !holds; i++) {
		char name[32] = "";

		holds = readlink(fds.gl_pathv[i], name, sizeof(name) - 1) > 0 &&
			(!strcmp(name, "anon_inode:bpf_link") ||
			 !strcmp(name, "anon_inode:bpf-link") ||
			 !strcmp(name, "anon_inode:[perf_event]"));
	}
	globfree(&fds);
	return holds;
}

/*
 * Returns a tracer that has yet to end, or NULL. The kernel cannot restore a target's code for a
 * thread with a fatal signal pending, so the keeper is left to end by itself once bpfprof is gone.
 * So are the processes that make and close links. Until they are named, their mask tells them.
 */
static const struct process *signal_tracers(const struct processes *list)
{
	const struct process *left = NULL;

	for (size_t i = 0; i < list->count; i++) {
		const struct process *process = &list->all[i];

		if (process->has_ended)
			continue;
		if (!strcmp(process->comm, "bpfprof-keeper") ||
		    !strcmp(process->comm, "uprobe-link") ||
		    (!strcmp(process->comm, "bpfprof") && process->blocks_all_signals))
			kill(process->pid, SIGCONT);
		else if (!strcmp(process->comm, "bpfprof") || may_hold_probes(process))
			kill(process->pid, SIGKILL);
		else
			continue;
		left = process;
	}
	return left;
}

/* A process that has exited or unmapped the page meanwhile gives short reads, and no difference. */
static size_t compare_page(int memory, int file, const struct mapping *mapping,
			   unsigned long address, unsigned long *first)
{
	unsigned long offset = mapping->offset + address - mapping->start;
	ssize_t size = getpagesize();
	char theirs[size], original[size];
	size_t changed = 0;

	if (pread(memory, theirs, size, (off_t)address) != size)
		return 0;
	size = pread(file, original, size, (off_t)offset);
	for (ssize_t i = 0; i < size; i++) {
		if (theirs[i] != original[i]) {
			changed++;
			*first = offset + i < *first ? offset + i : *first;
		}
	}
	return changed;
}

/* A write to a private mapping makes the page anonymous, so no other page can differ. */
static void compare_mapping(const struct process *process, const struct mapping *mapping,
			    FILE *report)
{
	size_t page = getpagesize(), pages = (mapping->end - mapping->start) / page, changed = 0;
	int pagemap = open_proc(process->pid, "pagemap"), memory = open_proc(process->pid, "mem");
	uint64_t *entries = calloc(pages, sizeof(*entries));
	unsigned long first = -1UL;
	char name[64];
	int file = -1;

	snprintf(name, sizeof(name), "map_files/%lx-%lx", mapping->start, mapping->end);
	if (!entries || pread(pagemap, entries, pages * sizeof(*entries),
			      (off_t)(mapping->start / page * sizeof(*entries))) < 0)
		pages = 0;
	for (size_t i = 0; i < pages; i++) {
		if (!(entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)) ||
		    entries[i] & PAGEMAP_FILE)
			continue;
		if (file < 0)
			file = open_proc(process->pid, name);
		changed += compare_page(memory, file, mapping, mapping->start + i * page, &first);
	}
	if (changed)
		fprintf(report, "%s (pid %d) differs from %s at offset %#lx; bytes changed: %zu\n",
			process->comm, process->pid, mapping->path, first, changed);
	free(entries);
	close(file);
	close(memory);
	close(pagemap);
}

static void compare_code(const struct process *process, bool in_guest, FILE *report)
{
	FILE *maps = fdopen(open_proc(process->pid, "maps"), "r");
	char *line = NULL, *field;
	size_t size = 0;

	while (maps && getline(&line, &size, maps) > 0) {
		struct mapping mapping = { .path = strchr(line, '/') };

		line[strcspn(line, "\n")] = '\0';
		mapping.start = strtoul(line, &field, 16);
		mapping.end = strtoul(field + 1, &field, 16);
		mapping.offset = strtoul(field + strlen(" r-xp"), NULL, 16);
		if (!mapping.path || strncmp(field + strlen(" r-"), "xp", 2) != 0)
			continue;
		/* Any tracer on the host may have probes in the host's own programs. */
		if (in_guest || strncmp(mapping.path, "/usr/", strlen("/usr/")) != 0)
			compare_mapping(process, &mapping, report);
	}
	free(line);
	if (maps)
		fclose(maps);
}

void end_descendants(bool in_guest, FILE *report)
{
	time_t deadline = time(NULL) + HOST_WAIT_SECONDS;
	const struct process *tracer = NULL;
	struct processes list = {};

	while (list_descendants(&list) && (tracer = signal_tracers(&list))) {
		if (!in_guest && time(NULL) > deadline) {
			fprintf(report, "%s (pid %d) does not end\n", tracer->comm, tracer->pid);
			break;
		}
		usleep(10000);
	}
	for (size_t i = 0; i < list.count; i++)
		compare_code(&list.all[i], in_guest, report);
	while (list_descendants(&list)) {
		for (size_t i = 0; i < list.count; i++)
			kill(list.all[i].pid, SIGKILL);
		usleep(1000);
	}
	free(list.all);
}
