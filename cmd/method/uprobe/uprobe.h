/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `uprobe` method: the calls of user functions. */
#pragma once

#include "method/method.h"

/*
 * Its targets are one whole list, attached at once, since the places of all their probes are
 * planned together. None can be removed. A run_record names its function by target->index.
 */
extern const struct method_ops uprobe_method;
