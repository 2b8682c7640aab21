/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The figures that samples give a row of a user function. */
#pragma once

#include "result/report.h"

/* The row has its runs, and `sampled.is_all`, already. */
void row_add_sampled(struct row *row, const struct func_time *before, const struct func_time *now);
