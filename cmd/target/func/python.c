// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/python.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <libgen.h>

#include "base/text.h"
#include "base/vec.h"

/* A module may lie this many packages deep, as in numpy/random/_common. */
#define PACKAGE_DEPTH_MAX 3

struct search {
	const char *name;
	char version[16]; /* "3.11", or "3.13t" without the GIL */
	char own_tag[32]; /* ".cpython-311d-", with the flags of the interpreter's own build */
	char tag[32]; /* ".cpython-311", which follows the name of a module for that version */
	VEC(char *) found;
};

static const char *after_name(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	const char *file = slash ? slash + 1 : path;

	return strncmp(file, name, strlen(name)) ? "" : file + strlen(name);
}

bool python_module_has_name(const char *path, const char *name)
{
	const char *rest = after_name(path, name);

	return *rest == '.' && isalpha((unsigned char)rest[1]) && strstr(rest, ".so");
}

static bool is_importable(const struct search *search, const char *path)
{
	const char *rest = after_name(path, search->name);
	size_t length = strlen(search->tag);

	return !strcmp(rest, ".so") || !strcmp(rest, ".abi3.so") ||
	       (!strncmp(rest, search->tag, length) && !isdigit((unsigned char)rest[length]));
}

/* Of one module's builds, such as a plain and a debug one, Python takes its own first. */
static bool has_better_build(const struct search *search, const glob_t *files, const char *path)
{
	size_t stem = after_name(path, search->name) - path;

	for (size_t i = 0; i < files->gl_pathc; i++) {
		const char *other = files->gl_pathv[i];

		if (!strncmp(other, path, stem) &&
		    !strncmp(other + stem, search->own_tag, strlen(search->own_tag)))
			return strncmp(path + stem, search->own_tag, strlen(search->own_tag)) != 0;
	}
	return false;
}

/* The caller frees it. */
static char *escape_for_glob(const char *text)
{
	char *escaped = xcalloc(2 * strlen(text) + 1, 1);

	for (char *end = escaped; *text; *end++ = *text++) {
		if (strchr("*?[\\", *text))
			*end++ = '\\';
	}
	return escaped;
}

/* Does nothing once an earlier folder had the module. */
static void search_folder(struct search *search, const char *folder, int max_depth)
{
	AUTO_FREE char *escaped = escape_for_glob(folder);

	for (int depth = 0; !search->found.count && depth <= max_depth; depth++) {
		AUTO_FREE char *pattern =
			xasprintf("%s/%.*s%s.*so", escaped, 2 * depth, "*/*/*/", search->name);
		glob_t files;

		if (glob(pattern, 0, NULL, &files))
			continue;
		for (size_t i = 0; i < files.gl_pathc; i++) {
			if (is_importable(search, files.gl_pathv[i]) &&
			    !has_better_build(search, &files, files.gl_pathv[i]))
				*vec_push(&search->found) = xstrdup(files.gl_pathv[i]);
		}
		globfree(&files);
	}
}

/* Python looks beside its script first, or here if it has none. */
static void search_beside_script(struct search *search, char *const *argv)
{
	AUTO_FREE char *script = NULL;

	for (; !script && *argv; argv++) {
		const char *dot = strrchr(*argv, '.');

		if (dot && !strcmp(dot, ".py"))
			script = realpath(*argv, NULL);
	}
	search_folder(search, script ? dirname(script) : ".", 0);
}

static void search_python_path(struct search *search)
{
	AUTO_FREE char *list = xstrdup(secure_getenv("PYTHONPATH"));

	for (char *rest = list, *folder; (folder = strsep(&rest, ":"));) {
		if (*folder)
			search_folder(search, folder, PACKAGE_DEPTH_MAX);
	}
}

/* `interpreter` is PREFIX/bin/python. */
static void search_installation(struct search *search, const char *interpreter)
{
	static const struct {
		const char *before_version;
		const char *after_version; /* NULL: all versions share the folder */
	} folders[] = {
		{ "lib/python", "lib-dynload" },	 { "lib64/python", "lib-dynload" },
		{ "local/lib/python", "dist-packages" }, { "local/lib64/python", "site-packages" },
		{ "lib/python", "site-packages" },	 { "lib64/python", "site-packages" },
		{ "lib/python3/dist-packages", NULL },
	};
	AUTO_FREE char *copy = xstrdup(interpreter);
	const char *bin = dirname(copy);

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO_FREE char *folder = xasprintf("%s/../%s%s/%s", bin, folders[i].before_version,
						   folders[i].after_version ? search->version : "",
						   folders[i].after_version ?: "");

		search_folder(search, folder, PACKAGE_DEPTH_MAX);
	}
}

/* False if `path`, without symbolic links, is not called as in python3.11. */
static bool read_version(struct search *search, const char *path)
{
	const char *minor = after_name(path, "python3.");
	int digits = (int)strspn(minor, "0123456789");

	snprintf(search->version, sizeof(search->version), "3.%.*s", (int)strcspn(minor, "d"),
		 minor);
	snprintf(search->own_tag, sizeof(search->own_tag), ".cpython-3%s-", minor);
	snprintf(search->tag, sizeof(search->tag), ".cpython-3%.*s", digits, minor);
	return digits > 0;
}

int python_find_module(const char *interpreter, char *const *argv, const char *name, char **path)
{
	AUTO_FREE char *real = realpath(interpreter, NULL);
	struct search search = { .name = name };
	int err = 0;

	if (!real || text_is_glob(name) || !read_version(&search, real))
		return 0;
	search_beside_script(&search, argv);
	search_python_path(&search);
	/* A virtual environment has its own packages, and a link to the interpreter. */
	search_installation(&search, interpreter);
	search_installation(&search, real);
	if (search.found.count > 1)
		err = log_err(-ENOENT, "both %s and %s are called %s: give the path of one",
			      search.found.items[0], search.found.items[1], name);
	else if (search.found.count)
		*path = take_ptr(search.found.items[0]);
	vec_for(found, &search.found)
		free(*found);
	vec_free(&search.found);
	return err;
}
