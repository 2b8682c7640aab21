/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Ctrl-Z reaches bpfprof and COMMAND at once, and bpfprof must stop last. A traced COMMAND gets its
 * signal only when the tracer hands it on. If that happens after `fg`, a program that restores the
 * terminal and then stops itself, as pagers and editors do, stays stopped.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Blocks the terminal's stop signals in this thread. Returns a descriptor that is readable while
 * one is pending, or a negative errno that is not logged.
 */
int job_control_defer(void);
/* Gives `command` a moment to stop, and then lets the pending signal stop bpfprof. */
void job_control_stop_after(pid_t command, bool (*has_waiting_tracee)(void *context),
			    void *context);
/* For that callback, in the tracer's process. */
bool job_control_tracee_is_waiting(void);
/* On the thread that called job_control_defer(). */
void job_control_restore(void);
