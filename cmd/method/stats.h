/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The `stats` method: the kernel's own count and time for each program. */
#pragma once

#include "method/method.h"

extern const struct method_ops stats_method;

/*
 * Keeps the machine's run-time statistics on until `*fd` is closed; that is -1 where only the
 * sysctl does. Returns NULL, or else the cause and the remedy, for the caller to free.
 */
char *stats_enable(int *fd);
/* The same, and off again at once. */
char *stats_try(void);
