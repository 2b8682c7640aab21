/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a FUNC means where its text alone does not say: these try it on the files. */
#pragma once

#include "target/func/catalog.h"

/*
 * Copies `typed` into `out`, whose `binary` the caller frees. If the path has colons in it, `out`
 * is divided at the one that ends the path.
 */
void selector_divide(const struct func_query *query, const struct func_selector *typed,
		     struct func_selector *out);

/*
 * As catalog_select(). Where the selector names no binary and COMMAND only starts another program,
 * as `env` does, the error or a warning gives the selector for that program.
 */
int selector_pick(const struct func_query *query, const struct func_selector *selector,
		  struct catalog *catalog, size_t index);
