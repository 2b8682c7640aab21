/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Code of known length: a private BPF program, and a function in bpfprof's own file. */
#pragma once

#include "target/target.h"

/* Each subject exists three times. The second less the third is what the first really costs. */
enum copy {
	COPY_PROBED,
	COPY_UNPROBED,
	COPY_EMPTY,
};

/* It begins with `code`, and all else zero. */
struct subject {
	enum target_code code; /* CODE_BPF or CODE_USER */
	__u64 instructions; /* beyond those of the empty copy */
	struct known_bpf *objects[2];
	pid_t worker; /* a child that runs the probed function; or 0 */
	int worker_fd;
};

/* For patches, since a process cannot be stopped to have its own code changed. */
int subject_fork(struct subject *subject);
/* Loads it, and adds the target for COPY_PROBED. It needs clearing even after a failure. */
int subject_open(struct subject *subject, struct targets *targets);
int subject_run(const struct subject *subject, enum copy copy, __u32 times);
void subject_clear(struct subject *subject);

/* A descriptor of a file that holds the program, as SUBJECT_PROG; or a negative errno. */
int subject_object_file(void);
#define SUBJECT_PROG "bpfprof__known"
