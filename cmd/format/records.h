/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The formats of `trace`. Each writes a record as it comes, in bounded memory. */
#pragma once

#include "cli/args.h"
#include "format/fields.h"
#include "result/record.h"

struct record_writer;

extern const struct field record_fields[];
/* Those that follow "metrics", where they were asked for. */
extern const struct field record_call_fields[];
extern const struct record_format records_flame;
extern const struct record_format records_page;
extern const struct record_format records_text;
extern const struct record_format records_json;
extern const struct record_format records_csv;

/*
 * Writes what precedes the records. `shown` has bit i set for each metric i that gets a column, and
 * perfetto needs `time` among them. The arguments, the metrics and the targets outlive the writer.
 */
struct record_writer *record_writer_new(FILE *out, const struct args *args,
					const struct metric_set *metrics, __u32 shown);
void record_writer_put(struct record_writer *writer, const struct record *record);
/* Writes what follows the records. */
void record_writer_end(struct record_writer *writer, const struct record_totals *totals);
void record_writer_free(struct record_writer *writer);
DEFINE_CLEANUP(struct record_writer *, record_writer_free)
