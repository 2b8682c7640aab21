/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The output formats, and the printer that hands a command's result to the chosen one. */
#pragma once

#include "cli/args.h"
#include "format/fields.h"
#include "host/output.h"
#include "result/report.h"

/* One command's output, over all its results. */
struct printer {
	struct output *output;
	enum format_id format;
	bool pretty;
	bool intervals; /* more results may follow */
	size_t printed;
	enum command_id command;
	const char *command_line;
	const struct flame *flame; /* the stacks of the result that is being written, or NULL */
};

static inline struct printer printer_for(const struct args *args, struct output *output)
{
	return (struct printer){ output,
				 args->format,
				 args->pretty,
				 .intervals = args->interval_ns,
				 .command = args->command,
				 .command_line = args->line };
}

/* Passes each row to a format, as a JSON object that lasts for the call. */
struct row_writer {
	const struct field *fields;
	void (*put)(void *context, struct json_object *row);
	void *context;
};

/* What a command's result is made of. Each kind says what type its `result` has. */
struct row_kind {
	const struct field *fields;
	/* Calls row_put() for each row. */
	void (*list)(const void *result, const struct row_writer *writer);
	void (*write_text)(const struct printer *printer, const void *result);
	/* A table has a column for every field, unless one of these is set. */
	const char *columns; /* only these, separated by commas */
	bool columns_from_rows; /* only those that some row has, in the order of their first use */
};

/* cli/format_table.h lists these, with the commands whose results each can be given. */
struct format {
	void (*write)(const struct printer *printer, const struct row_kind *kind,
		      const void *result);
	const struct record_format *records; /* for `trace` */
	bool cumulative; /* each result holds the whole run, and replaces the one before */
	bool draws; /* it has only printer.flame and no rows, so the notes go to stderr */
	bool is_page; /* it has the text format's tables, every histogram, and any flame graph */
	bool is_binary;
};

static inline bool format_has_stacks(const struct format *format)
{
	return format->draws || format->is_page;
}

#define FORMAT(id, name, commands) extern const struct format format_##name;
#include "cli/format_table.h"

extern const struct format *const formats[];

/* `row` is the structure that the writer's fields describe. */
void row_put(const struct row_writer *writer, const void *row);

/* For a format that is a table: calls `put` for the heading, with a NULL row, and for each row. */
typedef void table_line_fn(const struct printer *printer, const struct columns *columns,
			   struct json_object *row);
void rows_tabulate(const struct printer *printer, const struct row_kind *kind, const void *result,
		   table_line_fn *put);

/* Refuses an output that cannot hold the format. */
int format_check_output(const struct args *args, const struct output *output);

/* Writes the result and flushes it. */
int printer_put(struct printer *printer, const struct row_kind *kind, const void *result);
/* The same, for a result that has stacks. */
int printer_draw(struct printer *printer, const struct flame *flame, const struct row_kind *kind,
		 const void *result);
/* The same, for a command that has only one result. */
int printer_put_once(const struct args *args, struct output *output, const struct row_kind *kind,
		     const void *result);
bool printer_is_cumulative(const struct printer *printer);

/* printer_put() for a report. */
int printer_write(struct printer *printer, const struct report *report);
