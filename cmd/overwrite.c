// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "overwrite.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "host/launcher.h"

static bool is_same_file(const char *path, const struct stat *output)
{
	struct stat st;

	if (!path || (strcmp(path, "-") ? stat(path, &st) : fstat(STDIN_FILENO, &st)))
		return false;
	return st.st_dev == output->st_dev && st.st_ino == output->st_ino;
}

/*
 * No result is an ELF file. Refusing them all covers every binary that a run can lead to: those of
 * selectors and of `pid`, their libraries and debug files, and the objects of `prog bench`.
 */
static bool is_elf(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char magic[SELFMAG];

	return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static bool is_run(const struct args *args, const struct stat *output)
{
	AUTO(launched_clear) struct launched_list programs = { 0 };

	if (args->argv)
		launched_find(args->argv[0], &programs);
	if (args->setup)
		launched_find(args->setup, &programs);
	launched_find_in_arguments(args->argv, &programs);
	vec_for(program, &programs) {
		if (is_same_file(program->path, output))
			return true;
	}
	return false;
}

static bool is_read(const struct args *args, const struct stat *output)
{
	vec_for(word, &args->words) {
		if ((args->command == CMD_DIFF || args->command == CMD_PROG_BENCH) &&
		    is_same_file(*word, output))
			return true;
	}
	return is_same_file(args->data_in, output) || is_same_file(args->ctx_in, output);
}

/* A plain word, such as the `log` of `git log`, is likely to be no file's name. */
static bool is_argument(const struct args *args, const struct stat *output)
{
	for (char **word = args->argv; word && *word; word++) {
		if (strpbrk(*word, "./") && is_same_file(*word, output))
			return true;
	}
	return false;
}

int overwrite_check(const struct args *args)
{
	const char *role = NULL;
	struct stat output;

	if (!args->output || !strcmp(args->output, "-") || stat(args->output, &output) ||
	    !S_ISREG(output.st_mode))
		return 0;
	if (is_elf(args->output))
		role = "a program, library or object file";
	else if (is_run(args, &output))
		role = "a program that this command runs";
	else if (is_read(args, &output))
		role = "an input of this command";
	else if (is_argument(args, &output))
		role = "an argument of COMMAND";
	if (!role)
		return 0;
	return log_err(-EUSAGE, "-o would replace %s, which is %s; give the result another name",
		       args->output, role);
}
