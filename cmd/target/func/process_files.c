// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/process_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "host/processes.h"

#define PROC_PATH_SIZE 96
#define MAX_AUX_ENTRIES 64

static void drop_deleted_mark(char *path)
{
	static const char mark[] = " (deleted)";
	size_t length = strlen(path);

	if (length > strlen(mark) && !strcmp(path + length - strlen(mark), mark))
		path[length - strlen(mark)] = '\0';
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static void parse_mapping(char *line, pid_t thread, bool all, struct mappings *mappings)
{
	struct mapping mapping = { .thread = thread };
	char *fields[5];
	unsigned int major;

	line[strcspn(line, "\n")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	if (!line)
		return;
	line += strspn(line, " ");
	mapping.is_executable = strchr(fields[1], 'x');
	mapping.is_readable = strchr(fields[1], 'r');
	mapping.is_writable = strchr(fields[1], 'w');
	drop_deleted_mark(line);
	if (!strcmp(line, "/memfd:" PATCHED_PAGES_NAME))
		*line = *fields[4] = '\0';
	if (!all && (!mapping.is_executable || *line != '/'))
		return;
	major = strtoul(fields[3], &fields[3], 16);
	mapping.dev = makedev(major, strtoul(fields[3] + 1, NULL, 16));
	mapping.start = strtoull(fields[0], &fields[0], 16);
	mapping.end = strtoull(fields[0] + 1, NULL, 16);
	mapping.offset = strtoull(fields[2], NULL, 16);
	mapping.inode = strtoull(fields[4], NULL, 10);
	mapping.path = xstrdup(line);
	*vec_push(mappings) = mapping;
}

static int read_thread_mappings(pid_t thread, bool all, struct mappings *mappings)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", thread);
	AUTO(fclosep) FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t size = 0;

	if (!file)
		return errno == ENOENT ? -ESRCH : -errno;
	while (getline(&line, &size, file) > 0)
		parse_mapping(line, thread, all, mappings);
	return mappings->count ? 0 : -ESRCH;
}

static int read_mappings(pid_t pid, bool all, struct mappings *mappings)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
	AUTO(closedirp) DIR *threads = NULL;
	int err = read_thread_mappings(pid, all, mappings);

	/* Once the main thread has exited, only the others show the memory. */
	if (err == -ESRCH)
		threads = opendir(path);
	for (struct dirent *entry; err == -ESRCH && threads && (entry = readdir(threads));)
		err = read_thread_mappings((pid_t)strtol(entry->d_name, NULL, 10), all, mappings);
	return err;
}

int process_read_mappings(pid_t pid, struct mappings *mappings)
{
	return read_mappings(pid, false, mappings);
}

int process_read_all_mappings(pid_t pid, struct mappings *mappings)
{
	return read_mappings(pid, true, mappings);
}

/*
 * Each overlay shows a file of its layers with a device
 * of its own. No server is asked, since another process's file may be on one that hangs.
 */
int link_leads_to(int folder, const char *link, const struct binary *binary)
{
	struct statx status;

	if (statx(folder, link, AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status))
		return -errno;
	return status.stx_ino == binary->inode &&
	       (makedev(status.stx_dev_major, status.stx_dev_minor) == binary->dev ||
		(status.stx_size == (__u64)binary->size &&
		 status.stx_mtime.tv_sec == binary->modified.tv_sec));
}

/*
 * On btrfs and overlayfs, maps and stat() give different devices. Without CAP_SYS_ADMIN for
 * map_files, the name then decides. Before Linux 6.8, maps gives the inode in the overlay's layer.
 */
bool mapping_is_of(const struct mapping *mapping, const struct binary *binary)
{
	char link[PROC_PATH_SIZE];
	int found;

	for (size_t i = 0; i < ARRAY_SIZE(binary->layers); i++) {
		const struct binary *layer = binary->layers[i];

		if (layer && mapping->inode == layer->inode && mapping->dev == layer->dev)
			return true;
	}
	if (mapping->inode != binary->inode || mapping->dev == binary->dev)
		return mapping->inode == binary->inode;
	snprintf(link, sizeof(link), "/proc/%d/map_files/%llx-%llx", mapping->thread,
		 mapping->start, mapping->end);
	found = link_leads_to(AT_FDCWD, link, binary);
	return found < 0 ? !strcmp(basename(mapping->path), basename(binary->path)) : found;
}

void mappings_clear(struct mappings *mappings)
{
	vec_for(mapping, mappings)
		free(mapping->path);
	vec_free(mappings);
}

/* Opens what a link in /proc leads to, under the name that the link gives. */
static int open_link(const char *link, struct binary **out)
{
	char path[PATH_MAX];
	ssize_t length = readlink(link, path, sizeof(path) - 1);

	if (length < 0)
		return -errno;
	path[length] = '\0';
	drop_deleted_mark(path);
	return binary_open(link, path, out);
}

int process_open_executable(pid_t thread, struct binary **out)
{
	char link[PROC_PATH_SIZE];

	snprintf(link, sizeof(link), "/proc/%d/exe", thread);
	return open_link(link, out);
}

int process_open_file(pid_t pid, const char *path, struct binary **out)
{
	/* Symbolic links must not lead out of the process's root. */
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	AUTO_CLOSE int root = -1;
	AUTO_CLOSE int file = -1;
	char link[PROC_PATH_SIZE];

	if (!pid) {
		AUTO_FREE char *real = realpath(path, NULL);

		/* A link in /proc can lead to a file that has no path, such as a memfd. */
		if (!real && !open_link(path, out))
			return 0;
		return binary_open(path, real ?: path, out);
	}
	snprintf(link, sizeof(link), "/proc/%d/root", pid);
	root = open(link, O_PATH | O_CLOEXEC);
	if (root < 0)
		return -errno;
	file = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	if (file < 0)
		return -errno;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	return open_link(link, out);
}

const char *process_own_path(pid_t pid, const char *path)
{
	char link[PROC_PATH_SIZE];
	char root[PATH_MAX];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/root", pid);
	length = readlink(link, root, sizeof(root));
	return length > 0 && !strncmp(path, root, length) && path[length] == '/' ? path + length
										 : path;
}

static bool keep_if_mapped(const struct mapping *mapping, struct binary **binary)
{
	if (*binary && mapping_is_of(mapping, *binary) && !strcmp((*binary)->path, mapping->path))
		return true;
	binary_release(take_ptr(*binary));
	return false;
}

/*
 * A mapping's link leads to whatever is at its addresses by now, such as the next plugin. Where the
 * devices differ, as on an overlay, so may the inode numbers of one file.
 */
static bool has_replaced(const struct binary *linked, const struct mapping *mapping)
{
	return linked->inode != mapping->inode &&
	       (linked->dev == mapping->dev ||
		strcmp(basename(linked->path), basename(mapping->path)) != 0);
}

int mapping_open(const struct mapping *mapping, struct binary **out)
{
	AUTO(binary_releasep) struct binary *linked = NULL;
	char link[PROC_PATH_SIZE];
	int err;

	snprintf(link, sizeof(link), "/proc/%d/map_files/%llx-%llx", mapping->thread,
		 mapping->start, mapping->end);
	err = open_link(link, &linked);
	if (linked && !has_replaced(linked, mapping)) {
		free(linked->path);
		linked->path = xstrdup(mapping->path);
		*out = take_ptr(linked);
		return 0;
	}
	/* That takes CAP_SYS_ADMIN, but most files can be reached by name. */
	if (!process_open_executable(mapping->thread, out) && keep_if_mapped(mapping, out))
		return 0;
	if (!process_open_file(mapping->thread, mapping->path, out) && keep_if_mapped(mapping, out))
		return 0;
	if (!process_open_file(0, mapping->path, out) && keep_if_mapped(mapping, out))
		return 0;
	return err ?: -ESTALE;
}

int process_find_mapping(pid_t pid, const struct binary *binary, __u64 offset, __u64 *address)
{
	AUTO(mappings_clear) struct mappings mappings = { 0 };
	int err = process_read_mappings(pid, &mappings);

	vec_for(mapping, &mappings) {
		if (mapping_is_of(mapping, binary) && mapping_has_offset(mapping, offset)) {
			*address = mapping->start + offset - mapping->offset;
			return 0;
		}
	}
	return err ?: -ENOENT;
}

pid_t process_live_thread(pid_t pid)
{
	struct pids threads = {};
	struct process process;

	if (process_read(pid, &process) && process.state == 'Z')
		process_list_threads(pid, &threads);
	pid = threads.count ? threads.items[threads.count - 1] : pid;
	vec_free(&threads);
	return pid;
}

int process_open_memory(pid_t pid, int mode)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", process_live_thread(pid));
	int fd = open(path, mode | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int process_read_word(pid_t pid, __u64 address, __u64 *word)
{
	AUTO_CLOSE int fd = process_open_memory(pid, O_RDONLY);

	if (fd < 0)
		return fd;
	return pread(fd, word, sizeof(*word), (off_t)address) == sizeof(*word) ? 0 : -EFAULT;
}

__u64 process_read_aux(pid_t pid, __u64 type)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/auxv", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_auxv_t entries[MAX_AUX_ENTRIES];
	ssize_t size = read(fd, entries, sizeof(entries));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++) {
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	}
	return 0;
}

/* The address of the program's dynamic section, or 0. */
static __u64 find_dynamic(pid_t pid, int mem_fd, __u64 *bias)
{
	__u64 headers = process_read_aux(pid, AT_PHDR);
	__u64 count = process_read_aux(pid, AT_PHNUM);
	__u64 dynamic = 0;
	Elf64_Phdr header;

	for (__u64 i = 0; i < count && pread(mem_fd, &header, sizeof(header),
					     (off_t)(headers + i * sizeof(header))) > 0;
	     i++) {
		*bias = header.p_type == PT_PHDR ? headers - header.p_vaddr : *bias;
		dynamic = header.p_type == PT_DYNAMIC ? header.p_vaddr : dynamic;
	}
	return dynamic ? dynamic + *bias : 0;
}

bool process_read_dynamic(pid_t pid, __s64 tag, __u64 *value, __u64 *bias)
{
	AUTO_CLOSE int fd = process_open_memory(pid, O_RDONLY);
	Elf64_Dyn entry;

	*bias = 0;
	for (__u64 address = find_dynamic(pid, fd, bias);
	     address && pread(fd, &entry, sizeof(entry), (off_t)address) > 0 && entry.d_tag;
	     address += sizeof(entry)) {
		if (entry.d_tag == tag) {
			*value = entry.d_un.d_val;
			return true;
		}
	}
	return false;
}
