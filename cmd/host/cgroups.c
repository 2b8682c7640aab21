// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/cgroups.h"

#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/file.h"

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

char *cgroup_of_process(pid_t pid)
{
	AUTO_FREE char *file = xasprintf("/proc/%d/cgroup", pid);
	char path[PATH_MAX];

	return file_read_field(path, sizeof(path), file, "0:") ? NULL : xstrdup(path);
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
