/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A row's parts by one dimension, such as the return value or the caller. */
#pragma once

#include "result/cost.h"

/* Call it once the row has its own count and total. */
void row_add_slices(struct row *row, const struct reading_pair *pair, enum dimension by);
void row_sort_slices(struct row_slices *slices);
/* Empties them, and marks them as not known. */
void row_clear_slices(struct row_slices *slices);
