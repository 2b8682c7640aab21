// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/pins.h"

#include <bpf/bpf.h>
#include <fts.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/file.h"

DEFINE_CLEANUP(FILE *, endmntent)
DEFINE_CLEANUP(FTS *, fts_close)

static int compare_ids(const void *left, const void *right)
{
	const struct pin *a = left;
	const struct pin *b = right;

	return COMPARE(a->is_map, b->is_map) ?: COMPARE(a->id, b->id);
}

static void add_pin(struct pins *pins, const char *path, size_t directory)
{
	/* A link opens only for writing, which another user's pin may not allow. */
	LIBBPF_OPTS(bpf_obj_get_opts, read_only, .file_flags = BPF_F_RDONLY);
	AUTO_CLOSE int fd = bpf_obj_get(path);
	AUTO_FREE char *info = NULL;
	char id[16];
	bool is_map;

	fd = fd < 0 ? bpf_obj_get_opts(path, &read_only) : fd;
	if (fd < 0)
		return;
	info = xasprintf("/proc/self/fdinfo/%d", fd);
	is_map = file_read_field(id, sizeof(id), info, "prog_id");
	if (!is_map || !file_read_field(id, sizeof(id), info, "map_id"))
		*vec_push(&pins->list) = (struct pin){ is_map, strtoul(id, NULL, 10), directory,
						       xstrdup(basename(path)) };
}

/* False if it is known already, from another mount of the file system. */
static bool add_directory(struct pins *pins, const FTSENT *entry)
{
	/* Every root has inode 1, and the other directories share one series of numbers. */
	const struct stat *file = entry->fts_statp;
	struct owner directory = { .pin_id = PIN_ID_FLAG |
					     (entry->fts_level ? file->st_ino << 1
							       : file->st_dev << 1 | 1) };

	vec_for(known, &pins->directories) {
		if (known->pin_id == directory.pin_id)
			return false;
	}
	snprintf(directory.pin_dir, sizeof(directory.pin_dir), "%s", entry->fts_path);
	*vec_push(&pins->directories) = directory;
	return true;
}

static void add_mount(struct pins *pins, char *path)
{
	AUTO(fts_closep)
	FTS *tree = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
	size_t root = pins->directories.count;

	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_D && entry->fts_level <= 1 &&
		    !add_directory(pins, entry))
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F && entry->fts_level)
			add_pin(pins, entry->fts_path,
				entry->fts_level > 1 ? pins->directories.count - 1 : root);
	}
}

static void walk(struct pins *pins)
{
	AUTO(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		if (!strcmp(mount->mnt_type, "bpf"))
			add_mount(pins, mount->mnt_dir);
	}
	vec_sort(&pins->list, compare_ids);
	pins->walked = true;
}

static void mark_directories(const struct pins *pins, struct pin key, __u8 *marks)
{
	for (const struct pin *pin = vec_find_first(&pins->list, &key, compare_ids);
	     pin && pin < pins->list.items + pins->list.count && !compare_ids(pin, &key); pin++)
		marks[pin->directory] |= key.is_map ? 1 : 2;
}

const struct owner *pins_find(struct pins *pins, __u32 prog_id, const __u32 *map_ids, size_t maps)
{
	AUTO_FREE __u8 *marks = NULL;
	size_t best = 0;

	if (!pins->walked)
		walk(pins);
	marks = xcalloc(pins->directories.count + 1, sizeof(*marks));
	mark_directories(pins, (struct pin){ .id = prog_id }, marks);
	for (size_t i = 0; i < maps; i++)
		mark_directories(pins, (struct pin){ .is_map = true, .id = map_ids[i] }, marks);
	for (size_t i = 0; i < pins->directories.count; i++)
		best = marks[i] > marks[best] ? i : best;
	return marks[best] ? &pins->directories.items[best] : NULL;
}

bool pins_name_map(struct pins *pins, __u32 map_id, const char *name)
{
	if (!pins->walked)
		walk(pins);
	vec_for(pin, &pins->list) {
		if (pin->is_map && pin->id == map_id && !strcmp(pin->name, name))
			return true;
	}
	return false;
}

void pins_clear(struct pins *pins)
{
	vec_for(pin, &pins->list)
		free(pin->name);
	vec_free(&pins->directories);
	vec_free(&pins->list);
}
