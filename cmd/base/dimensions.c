// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/dimensions.h"

const struct dimension_spec dimensions[DIMENSION_COUNT] = {
#define DIMENSION(id, word, help, of, key_function, namer, rule, ...) \
	[id] = { .keyword = word, __VA_ARGS__ },
#include "dimension_table.h"
};
