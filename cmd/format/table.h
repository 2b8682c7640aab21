/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Aligned text. Cells are escaped for the terminal. */
#pragma once

#include <linux/types.h>

#include "base/vec.h"
#include "format/document.h"

struct table_cell {
	char *text;
	size_t column;
	bool right;
	bool is_bar; /* `value` is then its length, as a fraction */
	double value; /* to sort by; NAN where there is only the text */
	size_t subject;
	const char *whole_name;
};

/* All zeroes is an empty table. */
struct table {
	VEC(struct table_cell) cells;
	size_t column;
	bool headless; /* else the first line is a heading */
};

/* Adds cells with these titles, which '|' separates. One that starts with '>' is right-aligned. */
void table_heading(struct table *table, const char *titles);
void table_left(struct table *table, const char *format, ...) PRINTF(2, 3);
void table_right(struct table *table, const char *format, ...) PRINTF(2, 3);
/* A number, right-aligned, grouped on a terminal; "-" for NAN. */
void table_real(struct table *table, const struct output *output, double value, int decimals);
void table_cost(struct table *table, const struct output *output, bool in_ns, double value,
		int decimals);
/* A fraction, as "12.5%". */
void table_share(struct table *table, double share);
void table_count(struct table *table, const struct output *output, __u64 value);
/* The same, but "-" unless `known`. */
void table_count_if(struct table *table, const struct output *output, bool known, __u64 value);
void table_bar(struct table *table, double fraction);
/* Numbers the line, from 1 on, for output_set_subject(). Its last cell has that name, or a part. */
void table_set_subject(struct table *table, size_t subject, const char *whole_name);
void table_blanks(struct table *table, size_t count);
/* Begins a line with the cells of `line`, which is left empty. */
void table_move_line(struct table *table, struct table *line);
void table_end_line(struct table *table);
/* Prints the table and empties it. */
void table_print(struct table *table, struct output *output);
void table_clear(struct table *table);

/* Text for one number, in the manner of the cells. */
struct digits {
	char text[48];
};

struct digits digits_real(bool grouped, double value, int decimals);
/* "117 ms", to three digits. `decimals` is the most that nanoseconds get. */
struct digits digits_time(double ns, int decimals);
/* digits_time() or digits_real(). */
struct digits digits_cost(bool grouped, bool in_ns, double value, int decimals);
struct digits digits_count(bool grouped, __u64 value);
/* "512K" or "3.2M", in powers of 1,024. "-" for 0, which stands for an unknown size. */
struct digits digits_bytes(__u64 bytes);
