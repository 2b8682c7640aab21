/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A signal handler that throws, or that cancels its thread, unwinds from the instruction that the
 * signal interrupted. No unwind record covers a trampoline.
 */
#pragma once

#include "target/code/extents.h"

/* Whether the file is in Ada or gccgo's Go, or sets a handler that throws (-fnon-call-exceptions).
 */
bool signals_become_exceptions(struct extents *extents);

/* Whether the file may have a thread cancelled at any instruction, and has cleanups to run then. */
bool signals_cancel_with_cleanups(struct image *image);
