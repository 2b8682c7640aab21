/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rows of a comparison. */
#pragma once

#include "diff/comparison.h"
#include "format/format.h"

/* Of a struct comparisons. In text, its warnings are left to the caller. */
extern const struct row_kind comparison_rows;
