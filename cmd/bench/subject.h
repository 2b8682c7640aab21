/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A loaded program of a benchmark, in a network namespace of its own. */
#pragma once

#include "bench/object.h"

struct subject {
	struct object *object; /* NULL for the empty program */
	int netns_fd;
	int prog_fd; /* owned only by the empty program */
	int link_fd;
	struct bpf_object *copy;
	bool cannot_copy;
};

#define SUBJECT_INIT ((struct subject){ .netns_fd = -1, .prog_fd = -1, .link_fd = -1 })

/* Loads the object and runs `setup`, which may be NULL. */
int subject_open(struct subject *subject, struct object *object, const char *setup);
int subject_open_empty(struct subject *subject, const struct object *like);
/* Makes calls with a repeat count cheap. False if they are not. */
bool subject_allow_repeats(struct subject *subject);
/* Goes on with a newly loaded copy of the program, if one can be had. */
void subject_renew(struct subject *subject);
void subject_clear(struct subject *subject);
