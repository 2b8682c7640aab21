/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The calls of kernel functions, by fentry and fexit. */
#pragma once

#include "method/method.h"

/* NULL if this machine allows it, and else why not, with the remedy. The caller frees it. */
char *kernel_method_try(void);
/* Logs that reason, and fails. */
int kernel_method_check(void);

/* Its targets are one whole list, attached at once. None can be removed. */
extern const struct method_ops kernel_method;
