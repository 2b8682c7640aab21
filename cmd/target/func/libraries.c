// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/libraries.h"

#include <ctype.h>
#include <dirent.h>
#include <libgen.h>
#include <sys/stat.h>

#include "target/elf/dynamic.h"
#include "target/elf/image.h"
#include "target/func/process_files.h"

#ifdef __x86_64__
#define TRIPLET "x86_64-linux-gnu"
#else
#define TRIPLET "aarch64-linux-gnu"
#endif

#define SYSTEM_PATH \
	"/lib/" TRIPLET ":/usr/lib/" TRIPLET ":/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib"
#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_MAX_BYTES (64 << 20)
#define LOADED_MAX 1024

struct cache_header {
	char magic[20];
	__u32 count;
	__u32 unused[6];
};

struct cache_entry {
	__u32 flags;
	__u32 name; /* strings are counted from the header */
	__u32 path;
	__u32 unused;
	__u64 hwcaps;
};

/* A file in the order of loading. */
struct loaded {
	char *path;
	char *rpath; /* the search path that it inherits from those that need it */
};

struct loader {
	VEC(struct loaded) files;
	const char *wanted;
	char *found;
};

DEFINE_CLEANUP(Elf *, elf_end)

static const char *file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool library_has_name(const char *path, const char *name)
{
	const char *rest = file_name(path);

	if (strncmp(rest, name, strlen(name)) != 0)
		return false;
	rest += strlen(name);
	if (strstr(name, ".so"))
		return !*rest || *rest == '.';
	if (*rest == '-' && isdigit((unsigned char)rest[1]))
		rest = strstr(rest, ".so") ?: rest;
	return !strncmp(rest, ".so", 3) && (!rest[3] || rest[3] == '.');
}

/* The loader passes over files for other machines, and libc.so is a linker script. */
static bool is_loadable(const char *path)
{
	AUTO(binary_releasep) struct binary *binary = NULL;

	return !binary_open(path, path, &binary) && image_is_native(binary->fd);
}

/* The x86-64 level of this CPU, which picks among the glibc-hwcaps directories. */
static int cpu_level(void)
{
#ifdef __x86_64__
	if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
		return 1;
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
	    !__builtin_cpu_supports("fma"))
		return 2;
	return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") ? 4 : 3;
#else
	return 1;
#endif
}

static char *find_file(const char *folder, const char *file)
{
	for (int level = cpu_level(); level; level--) {
		AUTO_FREE char *path =
			level > 1 ? xasprintf("%s/glibc-hwcaps/x86-64-v%d/%s", folder, level, file)
				  : xasprintf("%s/%s", folder, file);

		if (is_loadable(path))
			return take_ptr(path);
	}
	return NULL;
}

/* The newest version of the library in one directory. */
static char *find_by_name(const char *folder, const char *name)
{
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, versionsort);
	char *found = NULL;

	while (count-- > 0) {
		if (!found && library_has_name(entries[count]->d_name, name))
			found = find_file(folder, entries[count]->d_name);
		free(entries[count]);
	}
	free(entries);
	return found;
}

static char *search(const char *list, const char *name, char *(*find)(const char *, const char *))
{
	AUTO_FREE char *copy = xstrdup(list && *list ? list : NULL);
	char *found = NULL;

	for (char *rest = copy, *folder; !found && (folder = strsep(&rest, ":;"));)
		found = find(*folder ? folder : ".", name);
	return found;
}

/* The cache with a NUL after it, or NULL. */
static char *read_cache(size_t *size)
{
	AUTO(fclosep) FILE *file = fopen(CACHE_PATH, "re");
	struct stat status;
	char *bytes;

	if (!file || fstat(fileno(file), &status) || status.st_size > CACHE_MAX_BYTES)
		return NULL;
	bytes = xcalloc(status.st_size + 1, 1);
	*size = fread(bytes, 1, status.st_size, file);
	return bytes;
}

static char *search_cache(const char *name, bool whole_name)
{
	size_t size = 0;
	AUTO_FREE char *bytes = read_cache(&size);
	/* Before glibc 2.32 a table in an older format comes first. */
	const char *cache = bytes ? memmem(bytes, size, CACHE_MAGIC, strlen(CACHE_MAGIC)) : NULL;
	struct cache_header header;
	struct cache_entry entry;
	char *found = NULL;

	if (!cache || (size -= cache - bytes) < sizeof(header))
		return NULL;
	memcpy(&header, cache, sizeof(header));
	for (size_t i = 0; !found && i < header.count; i++) {
		size_t at = sizeof(header) + i * sizeof(entry);
		AUTO_FREE char *folder = NULL;

		if (at + sizeof(entry) > size)
			break;
		memcpy(&entry, cache + at, sizeof(entry));
		if (entry.hwcaps || entry.name >= size || entry.path >= size ||
		    (whole_name ? strcmp(cache + entry.name, name) != 0
				: !library_has_name(cache + entry.name, name)))
			continue;
		folder = xstrdup(cache + entry.path);
		found = find_file(dirname(folder), file_name(cache + entry.path));
	}
	return found;
}

char *library_on_machine(const char *name)
{
	return search(secure_getenv("LD_LIBRARY_PATH"), name, find_by_name) ?:
		       search_cache(name, false) ?:
						   search(SYSTEM_PATH, name, find_by_name);
}

/* A search path with $ORIGIN filled in, or NULL for NULL. */
static char *expand_origin(const char *list, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	const char *origin = dirname(copy);
	char *text = NULL;
	size_t size;
	FILE *out;

	if (!list)
		return NULL;
	out = xcheck(open_memstream(&text, &size));
	while (*list) {
		size_t length = !strncmp(list, "$ORIGIN", 7)	 ? 7
				: !strncmp(list, "${ORIGIN}", 9) ? 9
								 : 0;

		if (length)
			fputs(origin, out);
		else
			fputc(*list, out);
		list += length ?: 1;
	}
	fclose(out);
	return xcheck(text);
}

static void load(struct loader *loader, const char *needed, const char *rpath, const char *runpath)
{
	AUTO_FREE char *path = NULL;

	vec_for(file, &loader->files) {
		if (!strcmp(file_name(file->path), needed))
			return;
	}
	if (loader->found || loader->files.count >= LOADED_MAX)
		return;
	if (strchr(needed, '/'))
		path = xstrdup(needed);
	else
		path = search(runpath ? NULL : rpath, needed, find_file) ?:
			       search(secure_getenv("LD_LIBRARY_PATH"), needed, find_file) ?:
			       search(runpath, needed, find_file) ?:
			       search_cache(needed, true) ?:
							    search(SYSTEM_PATH, needed, find_file);
	if (path && library_has_name(path, loader->wanted))
		loader->found = take_ptr(path);
	else if (path)
		*vec_push(&loader->files) = (struct loaded){ take_ptr(path), xstrdup(rpath) };
}

static void load_preloads(struct loader *loader, const char *rpath, const char *runpath)
{
	AUTO_FREE char *list = xstrdup(secure_getenv("LD_PRELOAD"));

	for (char *rest = list, *name; (name = strsep(&rest, ": "));) {
		if (*name)
			load(loader, name, rpath, runpath);
	}
}

static void load_needed(struct loader *loader, size_t index)
{
	const struct loaded file = loader->files.items[index];
	AUTO(binary_releasep) struct binary *binary = NULL;
	AUTO(dynamic_clear) struct dynamic dynamic = { 0 };
	AUTO(elf_endp) Elf *elf = NULL;
	AUTO_FREE char *runpath = NULL;
	AUTO_FREE char *rpath = NULL;
	const char *origin;

	if (process_open_file(0, file.path, &binary) || !image_is_native(binary->fd))
		return;
	elf = elf_begin(binary->fd, ELF_C_READ_MMAP, NULL);
	dynamic_read(elf, &dynamic);
	/* Only the program's $ORIGIN has its symbolic links resolved. */
	origin = index ? file.path : binary->path;
	runpath = expand_origin(dynamic.runpath, origin);
	rpath = expand_origin(runpath ? NULL : dynamic.rpath, origin);
	if (file.rpath) {
		AUTO_FREE char *own = rpath;

		rpath = own ? xasprintf("%s:%s", own, file.rpath) : xstrdup(file.rpath);
	}
	if (!index)
		load_preloads(loader, rpath, runpath);
	vec_for(needed, &dynamic.needed)
		load(loader, *needed, rpath, runpath);
}

char *library_of_program(const char *program, const char *name)
{
	struct loader loader = { .wanted = name };

	elf_version(EV_CURRENT);
	vec_push(&loader.files)->path = xstrdup(program);
	for (size_t i = 0; !loader.found && i < loader.files.count; i++)
		load_needed(&loader, i);
	vec_for(file, &loader.files) {
		free(file->path);
		free(file->rpath);
	}
	vec_free(&loader.files);
	return loader.found;
}
