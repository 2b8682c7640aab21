// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reads two saved results, parted by a form feed, then compares and prints them as `diff` does. */
#include <math.h>
#include <stdint.h>

#include "diff/print.h"
#include "diff/reader.h"
#include "diff/diff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int read_bytes(const uint8_t *data, size_t size, struct saved *saved)
{
	AUTO(fclosep) FILE *file = xcheck(fmemopen((void *)data, size, "r"));

	return reader_read(file, "input", saved);
}

static void check(const struct comparison *row, bool same_input)
{
	bool changed = row->verdict != VERDICT_UNCLEAR;

	if ((same_input && changed) || row->old < 0 || row->new < 0 || isinf(row->old) ||
	    row->ci95[0] > row->change || row->ci95[1] < row->change)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(saved_clear) struct saved old = {};
	AUTO(saved_clear) struct saved new = {};
	AUTO(comparisons_clear) struct comparisons comparisons = {};
	AUTO(fclosep) FILE *sink = xcheck(fopen("/dev/null", "we"));
	const uint8_t *gap = memchr(data, '\f', size);
	const uint8_t *second = gap ? gap + 1 : data;

	log_set_level(LOG_SILENT);
	if (read_bytes(data, gap ? (size_t)(gap - data) : size, &old) ||
	    read_bytes(second, data + size - second, &new) ||
	    diff_saved(&old, &new, STAT_MEAN, &comparisons))
		return 0;
	vec_for(row, &comparisons.rows)
		check(row, !gap);
	for (enum format_id format = FORMAT_TEXT; format <= FORMAT_CSV; format++)
		printer_put_once(&(struct args){ .format = format, .pretty = size & 1 },
				 &(struct output){ .file = sink }, &comparison_rows, &comparisons);
	return 0;
}
