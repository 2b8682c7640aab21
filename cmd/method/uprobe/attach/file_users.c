// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/file_users.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <sys/syscall.h>

#include "method/follow/tracee.h"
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

static bool is_loader(const char *path)
{
	return !fnmatch("*/ld-linux*.so*", path, 0) || !fnmatch("*/ld-2.*.so*", path, 0);
}

static bool is_musl(const char *path)
{
	return !fnmatch("*/ld-musl-*", path, 0) || !fnmatch("*musl*/libc.so", path, 0);
}

enum file_use file_use_by(pid_t pid, const struct binary *binary)
{
	pid_t thread = process_live_thread(pid);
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
	pid_t thread = process_live_thread(pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", thread);
	char program[PATH_MAX] = "";
	int found;

	if (binary->is_library)
		return use_of_mappings(thread, binary);
	found = link_leads_to(AT_FDCWD, link, binary);
	if (found)
		return found > 0 ? USE_RUNS : USE_HIDDEN;
	if (readlink(link, program, sizeof(program) - 1) > 0 &&
	    (is_loader(program) || is_musl(program)))
		return use_of_mappings(thread, binary) == USE_RUNS ? USE_RUNS : USE_HIDDEN;
	return USE_NONE;
}

static bool read_system_call(pid_t tid, struct blocked_call *call)
{
	int err = thread_read_call(tid, call);

	for (int i = 0; err == -EAGAIN && i < SLEEP_POLLS; i++) {
		usleep(SLEEP_POLL_US);
		err = thread_read_call(tid, call);
	}
	return !err;
}

/*
 * musl's loader is its C library too, so only what it tells debuggers sets its opens apart. It
 * fills in DT_DEBUG once the program's libraries are loaded, and from 1.2.2 dlopen() sets RT_ADD.
 */
static bool musl_is_loading(pid_t tid)
{
	__u64 debug;
	__u64 bias;
	__u64 state;

	if (!process_read_dynamic(tid, DT_DEBUG, &debug, &bias))
		return false;
	return !debug ||
	       (!process_read_word(tid, debug + offsetof(struct r_debug, r_state), &state) &&
		(__u32)state == RT_ADD);
}

bool thread_is_in_loader(pid_t tid)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	struct blocked_call call;

	if (!read_system_call(tid, &call))
		return false;
	process_read_mappings(tid, &mappings);
	vec_for(mapping, &mappings) {
		if (call.pc >= mapping->start && call.pc < mapping->end)
			return is_loader(mapping->path) ||
			       (is_musl(mapping->path) && musl_is_loading(tid));
	}
	return false;
}

bool thread_opens_write_only(pid_t tid)
{
	struct blocked_call call;

	/* openat(folder, path, flags) */
	return read_system_call(tid, &call) && call.number == SYS_openat &&
	       (call.args[2] & O_ACCMODE) == O_WRONLY;
}

bool file_is_system_library(const struct binary *binary)
{
	return binary->is_library &&
	       (!fnmatch("/lib*/*", binary->path, 0) || !fnmatch("/usr/lib*/*", binary->path, 0));
}
