/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A signal handler that throws unwinds from the instruction that faulted. No unwind record covers a
 * trampoline, so such an instruction must stay where it is.
 */
#pragma once

#include "target/code/extents.h"

/* Whether the file is in Ada or gccgo's Go, or sets a handler that throws (-fnon-call-exceptions).
 */
bool faults_become_exceptions(struct extents *extents);
