/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts a patch into a process, in three steps. Nothing is logged. */
#pragma once

#include "method/patch/inject/module_patch.h"

/*
 * With one thread stopped: maps the memory, and adds the module. -EAGAIN if another thread has
 * taken the place, and -EDQUOT if RLIMIT_AS leaves too little.
 */
int install_map(struct space *space, struct module_patch *patch, struct remote *remote);
/* The process may run meanwhile. */
int install_fill(const struct space *space, const struct module_patch *patch);
/* While no thread runs the file's code: moves the pages into place. */
int install_commit(struct space *space, const struct module_patch *patch, struct remote *remote);
/* Both tell bpfprof how it has gone, unless the process has ended. */
void install_report_failure(const struct space *space, int err);
void install_report(const struct space *space, const struct module *module, int err);

/* Writes the file's bytes over an edit, unless something else has replaced that. */
void edit_undo(const struct space *space, const struct binary *binary,
	       const struct code_edit *edit);
