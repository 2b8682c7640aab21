/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The stages of args_parse(). Each logs what is wrong and returns -EUSAGE. */
#pragma once

#include "cli/grammar.h"

struct words {
	const char **items;
	size_t count;
	size_t room;
};

/* Takes the options and COMMAND out of argv, and leaves the other words. */
int options_parse(int argc, char **argv, struct args *args, struct words *words);

/* Reads a line in the grammar of `bpftool prog profile`. Any other gives false, and no change. */
bool bpftool_parse(const struct words *words, struct args *args);

/* Applies one keyword, given as many values as it takes. */
int keyword_apply(enum keyword_id id, const char *const *values, struct args *args);
int func_selector_parse(const char *word, struct func_selector *selector);

/* Reports an unknown word, with the nearest right one if there is any, else with `remedy`. */
int unknown_word(const char *kind, const char *word, const char *nearest, const char *remedy);
/* The index of `word` among the choices. */
int choice_parse(const char *kind, const char *const *choices, const char *word);
