// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/dimensions.h"

const struct dimension_spec dimensions[DIMENSION_COUNT] = {
#define DIMENSION(id, word, help, ...) [id] = { .keyword = word, __VA_ARGS__ },
#include "base/dimension_table.h"
};
