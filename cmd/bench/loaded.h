/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A loaded program of a benchmark, in a network namespace of its own. */
#pragma once

#include "bench/maps.h"

struct loaded_prog {
	struct object *object; /* NULL for the empty program */
	int netns_fd;
	int prog_fd; /* owned only by the empty program */
	int link_fd;
	struct bench_maps maps;
};

#define LOADED_INIT ((struct loaded_prog){ .netns_fd = -1, .prog_fd = -1, .link_fd = -1 })

/* Moves into a new network namespace, for an object that the caller then loads. */
int loaded_enter(struct loaded_prog *prog, struct object *object);
/* Once it is loaded: copies what `like` has read, runs `setup` unless NULL, and opens `maps`. */
int loaded_set_up(struct loaded_prog *prog, const char *setup, bool quiet);
/* Both, and the load between them. It refuses a program that is unsafe to run. */
int loaded_open(struct loaded_prog *prog, struct object *object, const char *setup, bool quiet);
int loaded_open_empty(struct loaded_prog *prog, const struct object *like);
/* Makes calls with a repeat count cheap. False if they are not. */
bool loaded_allow_repeats(struct loaded_prog *prog);
void loaded_clear(struct loaded_prog *prog);
