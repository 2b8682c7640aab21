/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `setup CMD`: a shell command that finds maps and programs pinned where only it can see them. */
#pragma once

#include "target/object/object.h"

/*
 * Returns when the command has ended, and fails if it did. `object` is the file that it is for.
 * `quiet` drops its output, unless --debug was given.
 */
int setup_run(const char *command, const char *object, const struct pins *pins, bool quiet);
