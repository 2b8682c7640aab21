/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The values that follow keywords. Each returns false, in silence, for text that is not one. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* Decimal, or with `base` 0 as C writes numbers. */
bool value_number(const char *text, int base, __u64 max, __u64 *number);
/* "0.5", "500ms", "2m". A bare number counts in `bare_unit_ns`. */
bool value_time(const char *text, __u64 bare_unit_ns, __u64 *ns);
/* "5%" gives 0.05. */
bool value_percent(const char *text, double *fraction);
/* 16 hexadecimal digits. */
bool value_tag(const char *text, char tag[static 17]);
