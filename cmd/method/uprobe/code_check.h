/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel does not report a process in which it has put no breakpoint, or one that it has put
 * into code that is no longer the file's. So the memory of the processes whose calls count is
 * compared with the files: before attaching, at the start, now and then, and at the end.
 */
#pragma once

#include "method/uprobe/state.h"

/* Before attaching: leaves out the functions whose code a process has changed. Sets the member. */
int code_check_open(struct uprobes *uprobes);
/* Looks for the breakpoints, and warns once if one is missing. */
void code_check_run(struct code_check *check);
/* The same, if it is due. Call it often: it spends about that share of the time. */
void code_check_service(struct code_check *check, double share);
/* Adds what was found to a function's series, whose count is complete. `run` has the run's notes.
 */
void code_check_judge(const struct code_check *check, size_t func, const struct notes *run,
		      struct series *series);
void code_check_add_notes(const struct code_check *check, struct notes *notes);
void code_check_free(struct code_check *check);
