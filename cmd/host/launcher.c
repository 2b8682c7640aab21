// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/launcher.h"

#include "host/child.h"

/* Each may be opened and searched, and a command can have thousands of arguments. */
#define LAUNCHED_MAX 16

bool launcher_is_known(const char *path)
{
	static const char *const names[] = {
		"ash",	   "bash",    "busybox", "chroot",  "chrt",    "dash",	  "doas",
		"env",	   "fish",    "flock",	 "ionice",  "ksh",     "nice",	  "nohup",
		"nsenter", "numactl", "prlimit", "runuser", "setarch", "setpriv", "setsid",
		"sh",	   "stdbuf",  "su",	 "sudo",    "taskset", "time",	  "timeout",
		"unshare", "xargs",   "zsh",
	};
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(slash ? slash + 1 : path, names[i]))
			return true;
	}
	return false;
}

static bool add_if_program(const char *word, struct launched_list *list)
{
	char *path = *word && list->count < LAUNCHED_MAX ? child_find_program(word) : NULL;

	if (path)
		*vec_push(list) = (struct launched){ .word = xstrdup(word), .path = path };
	return path != NULL;
}

void launched_find(const char *text, struct launched_list *list)
{
	AUTO_FREE char *copy = xstrdup(text);

	if (add_if_program(text, list))
		return;
	for (char *rest = copy; rest;)
		add_if_program(strsep(&rest, " \t\n;&|()<>'\"`"), list);
}

void launched_find_in_arguments(char *const *argv, struct launched_list *list)
{
	for (size_t i = 1; argv && argv[i]; i++)
		launched_find(argv[i], list);
}

void launched_clear(struct launched_list *list)
{
	vec_for(program, list) {
		free(program->word);
		free(program->path);
	}
	vec_free(list);
}
