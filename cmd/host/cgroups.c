// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/cgroups.h"

#include <glob.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

DEFINE_CLEANUP(FILE *, endmntent)

static char *find_mount(void)
{
	AUTO(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		if (!strcmp(mount->mnt_type, "cgroup2"))
			return xstrdup(mount->mnt_dir);
	}
	return NULL;
}

bool cgroups_are_mounted(void)
{
	AUTO_FREE char *mount = find_mount();

	return mount;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct cgroup *)a)->id, ((const struct cgroup *)b)->id);
}

/* A group's id is the number of its directory's inode. */
static void add_children(struct cgroups *cgroups, const char *parent)
{
	AUTO_FREE char *path = xasprintf("%s%s", cgroups->mount, parent);
	AUTO(closedirp) DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;
		*vec_push(cgroups) =
			(struct cgroup){ entry->d_ino, xasprintf("%s/%s", parent[1] ? parent : "",
								 entry->d_name) };
	}
}

void cgroups_update(struct cgroups *cgroups)
{
	size_t next = cgroups->count;
	size_t kept = 0;
	struct stat root;

	cgroups->mount = cgroups->mount ?: find_mount();
	if (!cgroups->mount || stat(cgroups->mount, &root))
		return;
	*vec_push(cgroups) = (struct cgroup){ root.st_ino, xstrdup("/") };
	for (; next < cgroups->count; next++)
		add_children(cgroups, cgroups->items[next].path);
	vec_sort(cgroups, compare_ids);
	vec_for(cgroup, cgroups) {
		if (kept && cgroups->items[kept - 1].id == cgroup->id)
			free(cgroup->path);
		else
			cgroups->items[kept++] = *cgroup;
	}
	cgroups->count = kept;
}

const char *cgroups_path(const struct cgroups *cgroups, __u64 id)
{
	const struct cgroup *found =
		vec_find_first(cgroups, &(struct cgroup){ .id = id }, compare_ids);

	return found ? found->path : NULL;
}

void cgroups_clear(struct cgroups *cgroups)
{
	vec_for(cgroup, cgroups)
		free(cgroup->path);
	free(cgroups->mount);
	vec_free(cgroups);
}

/* Where the mount's top lies from this cgroup namespace's, as in "/../..". Mounts may be stacked.
 */
static char *root_of(const char *mount)
{
	AUTO(fclosep) FILE *mounts = fopen("/proc/self/mountinfo", "re");
	AUTO_FREE char *line = NULL;
	char *found = NULL;
	size_t room = 0;

	while (mounts && getline(&line, &room, mounts) > 0) {
		AUTO_FREE char *root = NULL;
		AUTO_FREE char *point = NULL;

		if (sscanf(line, "%*s %*s %*s %ms %ms", &root, &point) == 2 &&
		    !strcmp(point, mount)) {
			free(found);
			found = take_ptr(root);
		}
	}
	return found;
}

/* Takes each "/.." off the front, and returns how many there were. */
static size_t skip_parents(const char **path)
{
	size_t count = 0;

	for (; !strncmp(*path, "/..", 3) && (!(*path)[3] || (*path)[3] == '/'); *path += 3)
		count++;
	return count;
}

static bool has_thread(const char *directory, const char *below, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("%s%s/cgroup.threads", directory, below);
	AUTO(fclosep) FILE *threads = fopen(path, "re");

	for (char line[16]; threads && fgets(line, sizeof(line), threads);) {
		if (strtol(line, NULL, 10) == pid)
			return true;
	}
	return false;
}

/* The group that has the process, among those at `below` in each directory that deep. */
static char *find_group(const char *mount, size_t depth, const char *below, pid_t pid)
{
	AUTO_FREE char *pattern = xstrdup(mount);
	AUTO(globfree) glob_t found = {};

	while (depth--)
		text_append(&pattern, "/", "*");
	glob(pattern, GLOB_ONLYDIR | GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *above = found.gl_pathv[i] + strlen(mount);

		if (has_thread(found.gl_pathv[i], below, pid))
			return *above || *below ? xasprintf("%s%s", above, below) : xstrdup("/");
	}
	return NULL;
}

/*
 * The kernel gives the path from the top of the reader's cgroup namespace. Where a container has
 * the host's hierarchy mounted, that top lies some levels down in it, under names that it hides.
 */
char *cgroup_of_process(pid_t pid)
{
	AUTO_FREE char *file = xasprintf("/proc/%d/cgroup", pid);
	AUTO_FREE char *mount = NULL;
	AUTO_FREE char *root = NULL;
	char path[PATH_MAX];
	const char *below = path;
	const char *top;
	size_t depth, ups;

	if (file_read_field(path, sizeof(path), file, "0:"))
		return NULL;
	ups = skip_parents(&below);
	mount = find_mount();
	top = root = mount ? root_of(mount) : NULL;
	depth = top ? skip_parents(&top) : 0;
	if (ups > depth)
		return NULL;
	return depth ? find_group(mount, depth - ups, strcmp(below, "/") ? below : "", pid)
		     : xstrdup(path);
}

/* A controller has a line of its own only while an old hierarchy has it. */
bool cgroups_serve_perf(void)
{
	AUTO(fclosep) FILE *file = fopen("/proc/self/cgroup", "re");
	char controllers[256];

	while (file && fscanf(file, "%*[0-9]:%255[^:]%*[^\n]\n", controllers) == 1) {
		if (strstr(controllers, "perf_event"))
			return false;
	}
	return true;
}
