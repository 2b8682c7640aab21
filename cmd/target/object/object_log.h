/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Why an object did not load, in the words of libbpf or of the verifier. */
#pragma once

#include <bpf/libbpf.h>

/* All zeroes is one that has not begun. Only one can be in use at a time. */
struct object_log {
	char *verifier;
};

/* Begins to keep libbpf's first warning. */
void object_log_begin(struct object_log *log);
/* Has the verifier's log kept too, if a program of the object is rejected. */
void object_log_verifier(struct object_log *log, struct bpf_object *bpf);
/* That warning, or else the text for the errno `error`. */
const char *object_log_reason(int error);
/* The name of the program that the kernel refused, or NULL. */
const char *object_log_rejected(void);
/* Logs why bpf_object__load() gave `err`, and returns that. */
int object_log_failure(struct object_log *log, const char *path, int err);
void object_log_end(struct object_log *log);
