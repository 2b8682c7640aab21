// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/file_users.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "target/func/process_files.h"

/* The kernel queues an event just before the thread goes to sleep. */
#define SLEEP_POLLS 10000
#define SLEEP_POLL_US 100

static bool has_open(pid_t pid, const struct binary *binary)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	AUTO(closedirp) DIR *folder = opendir(path);

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		if (entry->d_type == DT_LNK &&
		    link_leads_to(dirfd(folder), entry->d_name, binary) > 0)
			return true;
	}
	return false;
}

static enum file_use use_of_mappings(pid_t pid, const struct binary *binary)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	int err = process_read_all_mappings(pid, &mappings);
	enum file_use use = err && err != -ESRCH ? USE_HIDDEN : USE_NONE;

	vec_for(mapping, &mappings) {
		if (use != USE_RUNS && mapping_is_of(mapping, binary))
			use = mapping->is_executable ? USE_RUNS : USE_READS;
	}
	return use;
}

/* Once the first thread has ended, only the others show the memory and the descriptors. */
static pid_t live_thread(pid_t pid)
{
	struct pids threads = {};
	struct process process;

	if (process_read(pid, &process) && process.state == 'Z')
		process_list_threads(pid, &threads);
	pid = threads.count ? threads.items[threads.count - 1] : pid;
	vec_free(&threads);
	return pid;
}

static bool is_loader(const char *path)
{
	return !fnmatch("*/ld-linux*.so*", path, 0) || !fnmatch("*/ld-2.*.so*", path, 0);
}

enum file_use file_use_by(pid_t pid, const struct binary *binary)
{
	pid_t thread = live_thread(pid);
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", thread);
	/* A reader maps before it closes, so in this order one of the two is seen. */
	bool is_open = has_open(thread, binary);
	enum file_use use = use_of_mappings(thread, binary);

	if (link_leads_to(AT_FDCWD, program, binary) > 0)
		return USE_RUNS;
	return is_open && use != USE_RUNS ? USE_READS : use;
}

enum file_use file_run_by(pid_t pid, const struct binary *binary)
{
	pid_t thread = live_thread(pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", thread);
	char program[PATH_MAX] = "";
	int found;

	if (binary->is_library)
		return use_of_mappings(thread, binary);
	found = link_leads_to(AT_FDCWD, link, binary);
	if (found)
		return found > 0 ? USE_RUNS : USE_HIDDEN;
	if (readlink(link, program, sizeof(program) - 1) > 0 &&
	    (is_loader(program) || strstr(program, "/ld-musl-")))
		return use_of_mappings(thread, binary) == USE_RUNS ? USE_RUNS : USE_HIDDEN;
	return USE_NONE;
}

/* "NUMBER ARGUMENTS... STACK_POINTER PROGRAM_COUNTER" */
enum {
	CALL_NUMBER,
	CALL_OPENAT_FLAGS = 3,
	CALL_ADDRESS = 8,
	CALL_FIELDS
};

static bool read_system_call(pid_t tid, __u64 fields[static CALL_FIELDS])
{
	char line[256] = "running";
	char *next = line;

	for (int i = 0; !strcmp(line, "running"); i++) {
		if (i)
			usleep(SLEEP_POLL_US);
		if (i == SLEEP_POLLS || file_read_line(line, sizeof(line), "/proc/%d/syscall", tid))
			return false;
	}
	for (size_t i = 0; i < CALL_FIELDS; i++)
		fields[i] = strtoull(next, &next, 0);
	return true;
}

/* musl's loader is its C library too, so nothing tells its opens from a program's. */
enum file_use file_use_of_opener(pid_t tid)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	__u64 call[CALL_FIELDS];

	if (!read_system_call(tid, call))
		return USE_READS;
	if (call[CALL_NUMBER] == SYS_openat && (call[CALL_OPENAT_FLAGS] & O_ACCMODE) == O_WRONLY)
		return USE_NONE;
	process_read_mappings(tid, &mappings);
	vec_for(mapping, &mappings) {
		if (call[CALL_ADDRESS] >= mapping->start && call[CALL_ADDRESS] < mapping->end &&
		    is_loader(mapping->path))
			return USE_RUNS;
	}
	return USE_READS;
}

bool file_is_system_library(const struct binary *binary)
{
	return binary->is_library &&
	       (!fnmatch("/lib*/*", binary->path, 0) || !fnmatch("/usr/lib*/*", binary->path, 0));
}
