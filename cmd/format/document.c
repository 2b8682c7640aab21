// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/document.h"

#include <string.h>

struct output *document_open(struct document *document)
{
	document->draft = (struct output){
		.file = xcheck(open_memstream(&document->prose, &document->size)),
		.document = document,
	};
	return &document->draft;
}

static void put_prose(struct document *self)
{
	if (fflush(self->draft.file))
		mem_exhausted();
	for (char *rest = self->prose + self->written, *line; (line = strsep(&rest, "\n"));) {
		if (*line)
			self->put_line(self, line);
	}
	self->written = self->size;
}

void document_put_table(struct document *document, const struct table *table)
{
	put_prose(document);
	document->put_table(document, table);
}

void output_set_subject(struct output *output, size_t subject)
{
	if (!output->document)
		return;
	put_prose(output->document);
	output->document->subject = subject;
}

void document_close(struct document *document)
{
	put_prose(document);
	fclose(document->draft.file);
	free(document->prose);
}
