/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `trace` says on stderr about the runs that have no record. */
#pragma once

#include "engine/engine.h"
#include "result/record.h"

/*
 * After a first snapshot: sets bit i of `shown` for each metric i that gets a column. Fails where
 * no record could ever come.
 */
int trace_find_columns(const struct engine *engine, __u32 *shown);
/* After the last snapshot. Fails under --strict if anything is missing. */
int trace_log_end(const struct engine *engine, const struct record_totals *totals);
