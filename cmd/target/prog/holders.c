// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/holders.h"

#include <bpf/bpf.h>

#include "base/file.h"

struct descriptor {
	int fd;
	char link[32];
};

static DIR *open_descriptors(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);

	return opendir(path);
}

static bool next_descriptor(DIR *directory, struct descriptor *next)
{
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		*next = (struct descriptor){ .fd = (int)strtol(entry->d_name, NULL, 10) };
		if (readlinkat(dirfd(directory), entry->d_name, next->link,
			       sizeof(next->link) - 1) > 0)
			return true;
	}
	return false;
}

static __u32 read_id(const struct holder *holder, const char *field)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fdinfo/%d", holder->pid, holder->fd);
	char text[16];

	return file_read_field(text, sizeof(text), path, field) ? 0 : strtoul(text, NULL, 10);
}

static __u32 prog_of_event(const struct holder *holder)
{
	__u32 length = 0, id = 0, type;
	__u64 offset, address;

	bpf_task_fd_query(holder->pid, holder->fd, 0, NULL, &length, &id, &type, &offset, &address);
	return id;
}

static bool is_profiler(pid_t pid)
{
	char comm[17];

	return pid == getpid() || (!file_read_line(comm, sizeof(comm), "/proc/%d/comm", pid) &&
				   !strcmp(comm, "bpfprof"));
}

static void add_process(struct holders *holders, pid_t pid)
{
	AUTO(closedirp) DIR *directory = open_descriptors(pid);
	bool checked = false;

	for (struct descriptor each; next_descriptor(directory, &each);) {
		bool is_event = !strcmp(each.link, "anon_inode:[perf_event]");
		struct holder holder = { .pid = pid, .fd = each.fd };

		if (!is_event &&
		    strncmp(each.link, "anon_inode:bpf", strlen("anon_inode:bpf")) != 0)
			continue;
		if (!checked && is_profiler(pid))
			return;
		checked = true;
		if (!strcmp(each.link, "anon_inode:bpf-map"))
			*vec_push(&holders->maps) = holder;
		else
			holder.id = is_event ? prog_of_event(&holder) : read_id(&holder, "prog_id");
		if (holder.id)
			*vec_push(&holders->progs) = holder;
		if (holder.id && is_event)
			*vec_push(&holders->events) = holder;
	}
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct holder *)a)->id, ((const struct holder *)b)->id);
}

static int compare_holders(const void *a, const void *b)
{
	return compare_ids(a, b)
		       ?: COMPARE(((const struct holder *)a)->pid, ((const struct holder *)b)->pid);
}

void holders_walk(struct holders *holders)
{
	AUTO(closedirp) DIR *proc = holders->walked ? NULL : opendir("/proc");

	holders->walked = true;
	if (!proc)
		return;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			add_process(holders, pid);
	}
	vec_sort(&holders->progs, compare_holders);
}

static pid_t lowest_pid(const struct holder_list *list, __u32 id)
{
	const struct holder *found =
		vec_find_first(list, &(struct holder){ .id = id }, compare_ids);

	return found ? found->pid : 0;
}

pid_t holders_of_prog(struct holders *holders, __u32 id)
{
	holders_walk(holders);
	return lowest_pid(&holders->progs, id);
}

pid_t holders_of_map(struct holders *holders, __u32 id)
{
	holders_walk(holders);
	if (!holders->knows_map_ids) {
		vec_for(holder, &holders->maps)
			holder->id = read_id(holder, "map_id");
		vec_sort(&holders->maps, compare_holders);
	}
	holders->knows_map_ids = true;
	return lowest_pid(&holders->maps, id);
}

void holders_clear(struct holders *holders)
{
	vec_free(&holders->progs);
	vec_free(&holders->maps);
	vec_free(&holders->events);
}

bool process_holds(pid_t pid, const char *prefix)
{
	AUTO(closedirp) DIR *directory = open_descriptors(pid);

	for (struct descriptor each; next_descriptor(directory, &each);) {
		if (!strncmp(each.link, prefix, strlen(prefix)))
			return true;
	}
	return false;
}
