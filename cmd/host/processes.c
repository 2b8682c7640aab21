// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT,
	STAT_FLAGS = 9,
	STAT_CHILDREN_USER = 16,
	STAT_CHILDREN_SYSTEM,
	STAT_THREADS = 20,
	STAT_START = 22,
};

#define FLAG_KERNEL_THREAD 0x00200000

static __u64 ticks_to_ns(__u64 ticks)
{
	return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

bool pids_have(const struct pids *pids, pid_t pid)
{
	vec_for(other, pids) {
		if (*other == pid)
			return true;
	}
	return false;
}

bool in_initial_pid_namespace(void)
{
	struct stat ours;

	return stat("/proc/self/ns/pid", &ours) || ours.st_ino == INITIAL_PID_NS;
}

void process_name(pid_t pid, char name[static PROCESS_NAME_SIZE])
{
	if (file_read_line(name, PROCESS_NAME_SIZE, "/proc/%d/comm", pid))
		*name = '\0';
}

/* "PID (NAME) STATE PARENT ...", where the name may hold anything, even a line break. */
bool process_parse(const char *stat, struct process *process)
{
	const char *name_end = strrchr(stat, ')');
	long long fields[STAT_START + 1];
	const char *next;

	if (!name_end || strlen(name_end) <= strlen(") S "))
		return false;
	next = name_end + strlen(") S");
	for (int i = STAT_PARENT; i <= STAT_START; i++) {
		char *end;

		fields[i] = strtoll(next, &end, 10);
		if (end == next)
			return false;
		next = end;
	}
	*process = (struct process){
		.pid = (pid_t)strtol(stat, NULL, 10),
		.parent = (pid_t)fields[STAT_PARENT],
		.state = name_end[2],
		.threads = fields[STAT_THREADS],
		.start_ticks = fields[STAT_START],
		.reaped_cpu_ns =
			ticks_to_ns(fields[STAT_CHILDREN_USER] + fields[STAT_CHILDREN_SYSTEM]),
	};
	return !(fields[STAT_FLAGS] & FLAG_KERNEL_THREAD);
}

bool process_read(pid_t pid, struct process *process)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char stat[512] = "";

	return fd >= 0 && read(fd, stat, sizeof(stat) - 1) > 0 && process_parse(stat, process);
}

bool process_has_ended(const struct process *process)
{
	return strchr("ZX", process->state) && process->threads <= 1;
}

__u64 process_cpu_ns(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return 0;
	return (__u64)used.tv_sec * NS_PER_S + (__u64)used.tv_nsec;
}

static bool read_status(pid_t pid, const char *key, char *value, size_t size)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);

	return !file_read_field(value, size, path, key);
}

long process_read_number(pid_t pid, const char *key)
{
	char value[32];

	return read_status(pid, key, value, sizeof(value)) ? strtol(value, NULL, 10) : 0;
}

pid_t process_own_id(pid_t tid)
{
	char ids[512];

	if (!read_status(tid, "NSpid", ids, sizeof(ids)))
		return 0;
	return (pid_t)strtol(strrchr(ids, '\t') ?: ids, NULL, 10);
}

pid_t process_tracer(pid_t pid)
{
	return (pid_t)process_read_number(pid, "TracerPid");
}

static bool has_signal(pid_t pid, const char *key, int signal)
{
	char mask[32];

	return read_status(pid, key, mask, sizeof(mask)) &&
	       strtoull(mask, NULL, 16) >> (signal - 1) & 1;
}

bool process_ignores_signal(pid_t pid, int signal)
{
	bool by_default =
		signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;

	return by_default ? !has_signal(pid, "SigCgt", signal) : has_signal(pid, "SigIgn", signal);
}

bool process_has_shadow_stack(pid_t pid)
{
	char value[64];

	return read_status(pid, "x86_Thread_features", value, sizeof(value)) &&
	       strstr(value, "shstk");
}

static int list_numbers(const char *path, struct pids *pids)
{
	AUTO(closedirp) DIR *folder = opendir(path);
	const struct dirent *entry;

	if (!folder)
		return -errno;
	while ((entry = readdir(folder))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			*vec_push(pids) = pid;
	}
	return 0;
}

/* Each thread has a filter of its own. */
bool process_has_seccomp(pid_t pid)
{
	struct pids threads = {};
	bool found = false;
	char mode[8];

	process_list_threads(pid, &threads);
	vec_for(tid, &threads)
		found |= read_status(*tid, "Seccomp", mode, sizeof(mode)) && *mode != '0';
	vec_free(&threads);
	return found;
}

void process_list_threads(pid_t pid, struct pids *threads)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);

	list_numbers(path, threads);
}

static int compare_processes(const void *a, const void *b)
{
	return COMPARE(((const struct process *)a)->pid, ((const struct process *)b)->pid);
}

int processes_list(struct processes *all)
{
	struct pids pids = {};
	int err = list_numbers("/proc", &pids);

	vec_for(pid, &pids) {
		struct process process;

		if (process_read(*pid, &process))
			*vec_push(all) = process;
	}
	vec_free(&pids);
	vec_sort(all, compare_processes);
	return err;
}

struct process *processes_find(const struct processes *all, pid_t pid)
{
	struct process wanted = { .pid = pid };

	return all->count
		       ? bsearch(&wanted, all->items, all->count, sizeof(wanted), compare_processes)
		       : NULL;
}

void processes_mark(struct processes *all, pid_t pid)
{
	struct process *process = processes_find(all, pid);

	if (process)
		process->marked = true;
}

void processes_mark_descendants(struct processes *all)
{
	processes_mark_descendants_but(all, getpid());
}

void processes_mark_descendants_but(struct processes *all, pid_t self)
{
	/* A child mostly has a higher pid than its parent, so few rounds are needed. */
	for (bool grew = true; grew;) {
		grew = false;
		vec_for(process, all) {
			const struct process *parent = processes_find(all, process->parent);

			if (!process->marked && process->pid != self && parent && parent->marked)
				grew = process->marked = true;
		}
	}
}

void processes_clear(struct processes *all)
{
	vec_free(all);
}

/* "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ..." */
void processes_list_family(pid_t pid, struct pids *pids)
{
	AUTO(processes_clear) struct processes all = {};

	processes_list(&all);
	processes_mark(&all, pid);
	processes_mark_descendants(&all);
	vec_for(process, &all) {
		if (pid ? process->marked : process->pid != getpid())
			*vec_push(pids) = process->pid;
	}
}

__u64 machine_busy_ns(void)
{
	static const bool is_busy[] = { true, true, true, false, false, true, true, true };
	char line[256];
	char *next = line + strlen("cpu");
	__u64 ticks = 0;

	if (file_read_line(line, sizeof(line), "/proc/stat") || strncmp(line, "cpu ", 4) != 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(is_busy); i++)
		ticks += is_busy[i] * strtoull(next, &next, 10);
	return ticks_to_ns(ticks);
}
