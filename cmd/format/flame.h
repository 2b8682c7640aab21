/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stacks, as the formats `folded`, `svg`, `pprof` and `html` take them. */
#pragma once

#include "format/format.h"
#include "format/short_names.h"

struct flame {
	const struct call_node *root; /* sorted */
	const char *title;
	const char *subtitle;
	const struct metric *metric; /* of the values */
	bool sampled; /* else the values are counted */
	bool compares; /* the stacks have an old value too */
	bool of_programs; /* its functions are BPF's */
};

/* Code without line information is its function's own, and has no frame. */
bool flame_shows(const struct call_node *node);
/* A name, or a line with its text. The caller frees it. */
char *flame_label(const struct call_site *site);
/* What a frame's colour stands for, as a class of CSS. */
const char *flame_class(const struct flame *flame, const struct call_node *node);
/* Calls `put` for each class that some frame has, with its words. */
void flame_legend(const struct flame *flame,
		  void (*put)(void *context, const char *class, const char *words), void *context);
void flame_add_names(const struct flame *flame, struct short_names *names);
