// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `diff`: compares two saved results. */
#include "diff/diff.h"

#include "diff/compare.h"
#include "diff/reader.h"
#include "host/input.h"

static int read_result(const char *path, struct saved *saved)
{
	AUTO(fclosep) FILE *file = NULL;

	return input_open(path, READER_MAX_BYTES, &file)
		       ?: reader_read(file, input_name(path), saved);
}

int cmd_diff(const struct args *args, struct output *output)
{
	AUTO(saved_clear) struct saved old = {};
	AUTO(saved_clear) struct saved new = {};
	AUTO(comparisons_clear) struct comparisons comparisons = {};
	const char *const *paths = args->words.items;
	int err;

	if (!strcmp(paths[0], "-") && !strcmp(paths[1], "-"))
		return log_err(-EUSAGE,
			       "only one result can come from standard input; name the other");
	err = read_result(paths[0], &old) ?: read_result(paths[1], &new);
	return err ?: diff_saved(&old, &new, args->stat, &comparisons) ?: compare_finish(args, &comparisons, output);
}
