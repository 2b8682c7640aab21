/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `sample` method: estimates from stack samples, for each run of the entry program. */
#pragma once

#include "method/method.h"

/*
 * For `method sample`: adds the subprograms that `args` selects, or all of them if it has no
 * `func`, of the programs from `first` on.
 */
void sample_add_subprogs(const struct args *args, struct targets *targets, size_t first);

/*
 * It finds the targets' entry programs itself, and turns run-time statistics on to count their
 * runs. The functions of one program are added together, and are removed with it.
 */
extern const struct method_ops sample_method;
