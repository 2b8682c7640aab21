/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `fentry` method: a pair of probes around each BPF function. */
#pragma once

#include "method/method.h"

/* A program's subprograms are added right after it, and are removed with it. */
extern const struct method_ops fentry_method;
