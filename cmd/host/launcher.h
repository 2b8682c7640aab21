/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Commands such as `env X=1 ./app` and `sh -c 'exec ./app'`, which only start another program. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

struct launched {
	char *word; /* as it was typed */
	char *path;
};

struct launched_list {
	struct launched *items;
	size_t count;
	size_t room;
};

/* Whether the program at `path` is a well-known one of that kind. */
bool launcher_is_known(const char *path);
/*
 * Appends the programs that `text`, an argument or a line of shell, names. It is a guess: the
 * shell's variables are not expanded, and a word may be a program's name by chance.
 */
void launched_find(const char *text, struct launched_list *list);
/* The same, for all of a command's arguments. `argv` may be NULL. */
void launched_find_in_arguments(char *const *argv, struct launched_list *list);
void launched_clear(struct launched_list *list);
