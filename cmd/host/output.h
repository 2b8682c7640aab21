/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where results go. An earlier file is replaced only by output that was written whole. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/mem.h"
#include "host/spool.h"

struct output {
	FILE *file;
	bool terminal; /* group digits */
	bool colour;
	struct document *document; /* takes the tables, and is read without stderr; or NULL */
	char *path; /* NULL for stdout */
	char *draft; /* the new file's name until it is published, if it has one */
	char *earlier; /* the hidden name of the file that was at `path`, while it is kept */
	bool grows; /* more follows the first flush; set it before that */
	bool failed; /* a write did */
	bool unread; /* its reader has gone, which is no failure */
	struct spool *spool; /* behind `file`, or NULL */
	struct spool *log_spool; /* behind stderr, or NULL */
	bool pending; /* `file` is not yet at `path` */
};

/*
 * `path` may be NULL or "-" for stdout. Fails at once if the file cannot be created. With
 * `spooled`, no write to it or to stderr waits for a reader; output_finish() and output_free() do.
 */
int output_open(const char *path, bool spooled, struct output **out);
/* False while its reader lags far behind, even after `wait_ms`. More output should wait then. */
bool output_has_room(const struct output *output, int wait_ms);
/*
 * Writes all out and reports errors. The first call puts the new file in the old one's place. If
 * the output grows, the old one is kept aside until the end, in case a later write fails.
 */
int output_flush(struct output *output);
/* The last flush. */
int output_finish(struct output *output);
/* After a flush, starts another file, which the next flush puts in its place. */
int output_restart(struct output *output);
/* Drops a file that was never flushed. After a failed write, puts the earlier file back. */
void output_free(struct output *output);
DEFINE_CLEANUP(struct output *, output_free)
