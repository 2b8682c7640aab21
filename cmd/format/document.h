/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The text format's lines and tables, handed to a format that draws them in its own way. */
#pragma once

#include "host/output.h"

struct table;

/* The first member of that format's state. */
struct document {
	void (*put_line)(struct document *document, const char *line);
	void (*put_table)(struct document *document, const struct table *table);
	size_t subject; /* of what is being put; see table_set_subject() */
	struct output draft; /* for the text format to write to */
	char *prose; /* what it writes between its tables */
	size_t size;
	size_t written;
};

struct output *document_open(struct document *document);
void document_put_table(struct document *document, const struct table *table);
/* What follows is about one line of an earlier table, or with 0 about all. Text ignores it. */
void output_set_subject(struct output *output, size_t subject);
void document_close(struct document *document);
