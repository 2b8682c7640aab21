// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What is known before anything is changed. */
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "method/follow/keeper.h"
#include "method/follow/ptrace_users.h"
#include "method/patch/inject/command.h"
#include "method/patch/inject/remote.h"
#include "host/caps.h"
#include "target/elf/image.h"

/* "1: POSIX  ADVISORY  WRITE PID MAJOR:MINOR:INODE 0 EOF" */
static pid_t find_lock_holder(const struct mapping *mapping)
{
	AUTO_FREE char *file = xasprintf(" %02x:%02x:%llu ", major(mapping->dev),
					 minor(mapping->dev), mapping->inode);
	AUTO(fclosep) FILE *locks = fopen("/proc/locks", "re");
	char line[256];

	while (locks && fgets(line, sizeof(line), locks)) {
		const char *holder = strstr(line, "WRITE ");

		if (holder && strstr(line, file))
			return (pid_t)strtol(holder + strlen("WRITE "), NULL, 10);
	}
	return 0;
}

/* A keeper locks its shared memory, so what an earlier one had to leave is no obstacle. */
static pid_t find_other_keeper(pid_t pid)
{
	AUTO(mappings_clear) struct mappings mappings = {};

	process_read_all_mappings(pid, &mappings);
	vec_for(mapping, &mappings) {
		pid_t holder = strncmp(mapping->path, "/memfd:", strlen("/memfd:"))
				       ? 0
				       : find_lock_holder(mapping);

		if (holder && keeper_has_thread(holder))
			return holder;
	}
	return 0;
}

static char *refuse_running(pid_t pid)
{
	AUTO_CLOSE int mem_fd = process_open_memory(pid, O_RDWR);
	pid_t keeper = find_other_keeper(pid);
	pid_t tracer = process_tracer(pid);

	if (mem_fd < 0)
		return xasprintf(
			"the memory of pid %d cannot be written (%s); run as root, or with CAP_SYS_PTRACE",
			pid, strerror(-mem_fd));
	if (keeper)
		return xasprintf(
			"another bpfprof has patched pid %d (its keeper is pid %d); wait until it has ended",
			pid, keeper);
	if (tracer)
		return xasprintf(
			"pid %d is traced by pid %d; end that first, or use 'method uprobe'", pid,
			tracer);
	if (process_has_seccomp(pid) &&
	    (!caps_have(NEED_SYS_ADMIN) || process_has_seccomp(getpid())))
		return xasprintf(
			"pid %d has a seccomp filter, which only root without one can suspend; use 'method uprobe'",
			pid);
	return NULL;
}

static void ignore_pid(void *context, pid_t pid)
{
	(void)context, (void)pid;
}

static void list_child(void *context, struct pids *pids)
{
	*vec_push(pids) = ((const struct child *)context)->pid;
}

/* Yama, seccomp or another tracer may stand in the way. The held child only reads from a socket. */
static int try_ptrace(const struct child *child)
{
	struct follower_hooks hooks = { .list = list_child,
					.present = ignore_pid,
					.gone = ignore_pid,
					.context = (void *)child };
	struct follower *follower;
	int err = follower_start(child->pid, &hooks, &follower);

	if (!err)
		follower_free(follower);
	return err;
}

char *injector_refusal(pid_t pid, const struct child *child)
{
	int err;

	if (!child)
		return refuse_running(pid);
	if (program_loses_privilege(child->path))
		return xasprintf("%s would lose its privilege under ptrace; run as root",
				 child->path);
	err = try_ptrace(child);
	return err ? xasprintf(
			     "%s cannot be traced (%s); allow ptrace, and run bpfprof under no other tracer",
			     child->path, strerror(-err))
		   : NULL;
}

char *injector_risk(const struct child *child)
{
	AUTO_CLOSE int fd = open(child->path, O_RDONLY | O_CLOEXEC);
	const char *why = NULL;
	struct rlimit limit;
	char overcommit[4];
	Elf_Data *names;
	GElf_Shdr header;
	Elf *elf;

	if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
		return xstrdup("the tallies would count against COMMAND's limit on address space");
	if (!file_read_line(overcommit, sizeof(overcommit), "/proc/sys/vm/overcommit_memory") &&
	    *overcommit == '2')
		return xstrdup(
			"with vm.overcommit_memory 2, each process's tallies would count against the machine's limit");
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	names = elf_getdata(image_section(elf, ".dynstr", &header)
				    ?: image_section(elf, ".strtab", &header),
			    NULL);
	if (names && names->d_buf &&
	    memmem(names->d_buf, names->d_size, "mlockall", sizeof("mlockall")))
		why = "may lock all its memory, and the tallies with it";
	else if (names && names->d_buf && names_use_ptrace(names->d_buf, names->d_size))
		why = "needs ptrace for itself";
	elf_end(elf);
	return why ? xasprintf("%s %s", child->path, why) : NULL;
}
