/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * COMMAND: forked early, so that probes can be tied to its pid, and held until they are in place.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/mem.h"

struct child {
	char *path; /* the executable, as found on PATH */
	char *const *argv; /* borrowed */
	pid_t pid;
	int pidfd; /* readable once it has ended */
	int gate_fd;
	bool released;
	bool ended;
	bool terminated; /* by child_finish(), which is no failure */
	int status; /* as waitpid() gives it, once ended */
	__u64 cpu_ns; /* once ended: its own, and that of the children that it waited for */
};

/* Where a shell would find `name`, or NULL. The caller frees it. */
char *child_find_program(const char *name);

/*
 * Forks a process that waits, then runs `argv` with the signal mask, the descriptor limit and the
 * privileges of whoever started bpfprof. `divert_stdout` sends its stdout to stderr.
 */
int child_spawn(char *const *argv, bool divert_stdout, struct child **out);
int child_release(struct child *child);
/* Collects the status if it has ended. Never blocks. */
bool child_poll(struct child *child);
/* Sends SIGTERM if it still runs, and gives it a moment. */
void child_finish(struct child *child);
/* "exited with status 3", for the caller to free, or NULL if it did not fail. */
char *child_failure(const struct child *child);
/* One that was never released ends without running COMMAND. None ever gets SIGKILL. */
void child_free(struct child *child);
DEFINE_CLEANUP(struct child *, child_free)
