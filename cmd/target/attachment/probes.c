// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Tracepoints, kprobes and uprobes. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "target/attachment/sources.h"

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* The kernel keeps the path as it was given, so it means what it meant to that process. */
static char *path_from_here(const char *path, pid_t pid)
{
	if (!pid)
		return *path == '/' && !has_prefix(path, "/proc/self/") ? xstrdup(path) : NULL;
	if (has_prefix(path, "/proc/self/"))
		return xasprintf("/proc/%d/%s", pid, path + strlen("/proc/self/"));
	return xasprintf(*path == '/' ? "/proc/%d/root%s" : "/proc/%d/cwd/%s", pid, path);
}

static void find_file(struct attachment *probe, const char *path, pid_t pid)
{
	AUTO_FREE char *from_here = path_from_here(path, pid);
	AUTO_CLOSE int fd = from_here ? open(from_here, O_PATH | O_CLOEXEC) : -1;
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	char real[PATH_MAX] = "";
	struct stat file;

	if (fd >= 0 && !fstat(fd, &file)) {
		probe->file = take_ptr(from_here);
		probe->object = (__u64)file.st_dev << 40 ^ file.st_ino;
		if ((*path != '/' || has_prefix(path, "/proc/")) &&
		    readlink(link, real, sizeof(real) - 1) > 0)
			path = real;
	}
	probe->where = xasprintf("%s:0x%llx", path, probe->index);
}

struct attachment *attachments_add_probe(struct attachments *all, __u32 prog_id,
					 enum attachment_kind kind, const char *name, __u64 offset,
					 pid_t pid)
{
	struct attachment *probe = vec_push(all);

	*probe = (struct attachment){ prog_id, kind, .index = offset };
	if (attachment_entry_kind(kind) == AT_UPROBE) {
		find_file(probe, name, pid);
		return probe;
	}
	/* A kprobe that was given by its address has no name. */
	probe->unusual = offset || !*name;
	if (*name)
		probe->where = offset ? xasprintf("%s+0x%llx", name, offset) : xstrdup(name);
	return probe;
}

void attachments_of_perf_events(struct prog_scan *scan, struct attachments *all)
{
	static const enum attachment_kind kinds[] = {
		[BPF_FD_TYPE_RAW_TRACEPOINT] = AT_RAW_TRACEPOINT,
		[BPF_FD_TYPE_TRACEPOINT] = AT_TRACEPOINT,
		[BPF_FD_TYPE_KPROBE] = AT_KPROBE,
		[BPF_FD_TYPE_KRETPROBE] = AT_KRETPROBE,
		[BPF_FD_TYPE_UPROBE] = AT_UPROBE,
		[BPF_FD_TYPE_URETPROBE] = AT_URETPROBE,
	};

	vec_for(event, &prog_scan_holders(scan)->events) {
		char name[PATH_MAX] = "";
		__u32 length = sizeof(name), id, type;
		__u64 offset, address;

		if (!bpf_task_fd_query(event->pid, event->fd, 0, name, &length, &id, &type, &offset,
				       &address) &&
		    type < ARRAY_SIZE(kinds))
			attachments_add_probe(all, id, kinds[type], name, offset, event->pid);
	}
}
