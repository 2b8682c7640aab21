/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef PROCESSES_H
#define PROCESSES_H

#include <stdbool.h>
#include <stdio.h>

/*
 * Ends every descendant of the caller, which must be a subreaper. Tracers go first. Code that
 * still differs from its file after that is described in @report.
 */
void end_descendants(bool in_guest, FILE *report);

#endif
