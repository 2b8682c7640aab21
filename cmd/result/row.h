/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a target's readings to its rows. */
#pragma once

#include "result/report.h"

/* Adds a row for each metric of `now`, in metric order. `before` may be NULL. */
void rows_add(struct report *report, const struct series *before, const struct series *now,
	      __u64 elapsed_ns);
/* Sets the total with the hook from the row's value. */
void row_add_hook(struct row *row);
void row_clear(struct row *row);
