// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/locate.h"

#include <errno.h>
#include <libgen.h>

#include "host/child.h"
#include "host/launcher.h"
#include "target/func/libraries.h"
#include "target/func/overlay.h"
#include "target/func/process_files.h"
#include "target/func/python.h"

static int open_failed(int err, const char *path)
{
	switch (err) {
	case -ENOENT:
		return log_err(err, "there is no file %s: check the path", path);
	case -EISDIR:
		return log_err(err, "%s is a directory: name a program or library", path);
	case -ENODEV:
		return log_err(err, "%s is not a regular file: name a program or library", path);
	case -ENOMEDIUM:
		return log_err(err, "cannot open %s without /proc: mount it", path);
	case -EACCES:
		return log_err(err, "cannot read %s: run as root, or with CAP_DAC_READ_SEARCH",
			       path);
	default:
		return log_err(err, "cannot open %s: %s", path, strerror(-err));
	}
}

static int open_path(const char *path, struct binary **out)
{
	int err = process_open_file(0, path, out);

	return err ? open_failed(err, path) : 0;
}

static bool is_program_named(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');

	return !strcmp(slash ? slash + 1 : path, name);
}

static char *find_library(const char *command_path, const char *name)
{
	return (command_path ? library_of_program(command_path, name) : NULL)
		       ?: library_on_machine(name);
}

/* A path for a BINARY without a slash, or NULL. */
static char *find_on_machine(const char *command_path, const char *name)
{
	AUTO_FREE char *with_prefix = xasprintf("lib%s", name);

	if (command_path && is_program_named(command_path, name))
		return xstrdup(command_path);
	return child_find_program(name) ?:
		       find_library(command_path, name) ?:
							  find_library(command_path, with_prefix);
}

/*
 * What COMMAND loads by itself, or through a program that it starts. Sets `*path` if it is found.
 */
static int find_through_command(const struct func_query *query, const char *name, char **path)
{
	AUTO(launched_clear) struct launched_list programs = { 0 };
	int err = python_find_module(query->command_path, query->command_argv, name, path);

	launched_find_in_arguments(query->command_argv, &programs);
	vec_for(program, &programs) {
		if (err || *path)
			break;
		*path = find_on_machine(program->path, name);
		if (!*path)
			err = python_find_module(program->path, query->command_argv, name, path);
	}
	return err;
}

static int not_found(const char *name)
{
	if (!access(name, F_OK))
		return log_err(
			-ENOENT,
			"no program on PATH and no library is called %s: for the file here, write ./%s",
			name, name);
	return log_err(-ENOENT, "no program on PATH and no library is called %s: give its path",
		       name);
}

static const struct mapping *mapping_by_name(const struct mappings *mappings, const char *name)
{
	AUTO_FREE char *with_prefix = xasprintf("lib%s", name);

	vec_for(mapping, mappings) {
		if (is_program_named(mapping->path, name))
			return mapping;
	}
	vec_for(mapping, mappings) {
		if (library_has_name(mapping->path, name) ||
		    library_has_name(mapping->path, with_prefix))
			return mapping;
	}
	return NULL;
}

static const struct mapping *mapping_of_module(const struct mappings *mappings, const char *name)
{
	vec_for(mapping, mappings) {
		if (python_module_has_name(mapping->path, name))
			return mapping;
	}
	return NULL;
}

/* The absolute path without symbolic links, even of a file that has been deleted. */
static char *real_path(const char *path)
{
	AUTO_FREE char *folder = xstrdup(path);
	AUTO_FREE char *real_folder = NULL;
	char *real = realpath(path, NULL);

	if (real)
		return real;
	real_folder = realpath(dirname(folder), NULL);
	if (!real_folder)
		return xstrdup(path);
	return xasprintf("%s/%s", real_folder[1] ? real_folder : "", strrchr(path, '/') + 1);
}

static const struct mapping *mapping_at_path(const struct mappings *mappings, const char *path)
{
	vec_for(mapping, mappings) {
		if (!strcmp(mapping->path, path))
			return mapping;
	}
	return NULL;
}

/* The mapping of what `path` names to the process, or named when it was mapped, or names to us. */
static const struct mapping *mapping_by_path(const struct mappings *mappings, const char *path)
{
	AUTO(binary_releasep) struct binary *theirs = NULL;
	const struct mapping *found = mapping_at_path(mappings, path);
	AUTO_FREE char *ours = real_path(path);

	if (!found && *path == '/' && !process_open_file(mappings->items->thread, path, &theirs))
		found = mapping_at_path(mappings, theirs->path);
	return found ?: mapping_at_path(mappings, ours);
}

static bool is_mapped(const struct mappings *mappings, const struct binary *binary)
{
	vec_for(mapping, mappings) {
		if (mapping_is_of(mapping, binary))
			return true;
	}
	return false;
}

/* The process may load the file later, or start a child that runs it. */
static int open_unmapped(const struct mappings *mappings, pid_t pid, const char *path,
			 struct binary **out)
{
	int err = *path == '/' ? process_open_file(mappings->items->thread, path, out) : -ENOENT;

	if (err)
		err = open_path(path, out);
	if (!err && !is_mapped(mappings, *out))
		log_warn(
			"process %d has not loaded %s: its functions count only once it or a child does",
			pid, (*out)->path);
	return err;
}

static int process_failed(int err, pid_t pid)
{
	if (err == -ESRCH || err == -ENOENT)
		return log_err(-ESRCH, "no process with pid %d runs a program: check the pid", pid);
	if (err == -EACCES || err == -EPERM)
		return log_err(
			err,
			"cannot see the files of process %d: run as root, or with CAP_SYS_PTRACE",
			pid);
	return log_err(err, "cannot see the files of process %d: %s", pid, strerror(-err));
}

static int locate_in_process(pid_t pid, const char *name, struct binary **out)
{
	AUTO(mappings_clear) struct mappings mappings = { 0 };
	const struct mapping *mapping = NULL;
	int err = process_read_mappings(pid, &mappings);
	AUTO_FREE char *path = NULL;

	if (!err && !name)
		err = process_open_executable(mappings.items->thread, out);
	if (err || !name)
		return err ? process_failed(err, pid) : 0;

	if (!strchr(name, '/'))
		mapping = mapping_by_name(&mappings, name);
	if (!mapping) {
		path = strchr(name, '/') ? xstrdup(name) : find_on_machine(NULL, name);
		mapping = path ? mapping_by_path(&mappings, path)
			       : mapping_of_module(&mappings, name);
	}
	if (!mapping && !path)
		return log_err(
			-ENOENT,
			"process %d has loaded nothing called %s: see /proc/%d/maps, or give a path",
			pid, name, pid);
	if (!mapping)
		return open_unmapped(&mappings, pid, path, out);
	err = mapping_open(mapping, out);
	if (err == -EPERM)
		return log_err(
			err,
			"process %d runs a copy of %s that has been deleted or replaced: opening it needs CAP_SYS_ADMIN",
			pid, mapping->path);
	return err ? open_failed(err, mapping->path) : 0;
}

static int open_selected(const struct func_query *query, const struct func_selector *selector,
			 struct binary **out)
{
	const char *name = selector->binary;
	AUTO_FREE char *path = NULL;

	if (query->pid)
		return locate_in_process(query->pid, name, out);
	if (!name && !query->command_path)
		return log_err(
			-EUSAGE,
			"'%s' names no binary: put one before the colon, or give pid PID or a COMMAND",
			selector->text);
	if (!name || strchr(name, '/'))
		return open_path(name ?: query->command_path, out);
	path = find_on_machine(query->command_path, name);
	if (!path && query->command_path && query->command_argv) {
		int err = find_through_command(query, name, &path);

		if (err)
			return err;
	}
	return path ? open_path(path, out) : not_found(name);
}

int locate_binary(const struct func_query *query, const struct func_selector *selector,
		  struct binary **out)
{
	int err = open_selected(query, selector, out);

	if (!err)
		overlay_find_layers(*out, query->pid);
	return err;
}
