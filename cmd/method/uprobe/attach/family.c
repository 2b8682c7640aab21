// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/family.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "uprobe_abi.h"
#include "uprobe.skel.h"

struct member *family_find(const struct family *family, pid_t pid)
{
	vec_for(member, &family->members) {
		if (member->pid == pid)
			return member;
	}
	return NULL;
}

int family_add(struct family *family, pid_t pid, struct member **member)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	__u8 present = 1;

	if (pidfd < 0)
		return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
	if (bpf_map_update_elem(bpf_map__fd(family->skel->maps.members), &pid, &present, BPF_ANY))
		return -errno;
	*member = vec_push(&family->members);
	**member = (struct member){ .pid = pid,
				    .pidfd = take_fd(pidfd),
				    .links = xcalloc(family->link_group_count, sizeof(struct fds)),
				    .is_linked = xcalloc(family->file_count, sizeof(bool)) };
	return 0;
}

void family_remove(struct family *family, struct member *member)
{
	bpf_map_delete_elem(bpf_map__fd(family->skel->maps.members), &member->pid);
	fd_close(&member->pidfd);
	for (size_t i = 0; i < family->link_group_count; i++)
		closer_take(family->closer, &member->links[i]);
	free(member->links);
	free(member->is_linked);
	*member = family->members.items[--family->members.count];
}

void family_remove_ended(struct family *family)
{
	size_t count = family->members.count;
	AUTO_FREE struct pollfd *polls = xcalloc(count, sizeof(*polls));

	for (size_t i = 0; i < count; i++)
		polls[i] = (struct pollfd){ family->members.items[i].pidfd, POLLIN, 0 };
	if (poll(polls, count, 0) <= 0)
		return;
	while (count--) {
		if (polls[count].revents)
			family_remove(family, &family->members.items[count]);
	}
}

void family_clear(struct family *family)
{
	while (family->members.count)
		family_remove(family, family->members.items);
	vec_free(&family->members);
}

void family_list(const struct family *family, struct pids *members)
{
	vec_for(member, &family->members)
		*vec_push(members) = member->pid;
}

/* A daemon has left its parent, so only the probes know that it is a descendant. */
static void mark_offspring(const struct uprobe_bpf *skel, struct processes *all)
{
	int map_fd = bpf_map__fd(skel->maps.offspring);
	__u64 task;

	/* The walk starts again when its key is deleted, which must not keep it going for ever. */
	for (size_t i = 0; i < 2UL * FAMILY_LIMIT; i++) {
		struct offspring thread;

		if (bpf_map_get_next_key(map_fd, i ? &task : NULL, &task))
			return;
		if (!bpf_map_lookup_elem(map_fd, &task, &thread))
			processes_mark(all, (pid_t)thread.pid);
	}
}

int family_mark(const struct uprobe_bpf *skel, const struct pids *members, struct processes *all)
{
	int err = processes_list(all);

	vec_for(pid, members)
		processes_mark(all, *pid);
	mark_offspring(skel, all);
	processes_mark_descendants_but(all, (pid_t)skel->rodata->own_pid);
	return err;
}

/* From inside a pid namespace, BPF gives no pid for a process in one further in. */
bool family_is_recognisable(const struct processes *all)
{
	struct stat ours;
	struct stat theirs;

	if (stat("/proc/self/ns/pid", &ours) || ours.st_ino == INITIAL_PID_NS)
		return true;
	vec_for(process, all) {
		AUTO_FREE char *path = xasprintf("/proc/%d/ns/pid", process->pid);

		if (process->marked && !stat(path, &theirs) && theirs.st_ino != ours.st_ino)
			return false;
	}
	return true;
}

__u64 family_cpu_ns(const struct processes *all, bool *has_all)
{
	__u64 cpu_ns = 0;

	*has_all = true;
	vec_for(process, all) {
		__u64 own_ns;

		if (!process->marked)
			continue;
		own_ns = process_cpu_ns(process->pid);
		*has_all &= own_ns != 0;
		cpu_ns += own_ns + process->reaped_cpu_ns;
	}
	return cpu_ns;
}
