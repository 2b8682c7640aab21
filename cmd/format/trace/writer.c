// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/trace/writer.h"

const char *record_description(struct record_writer *writer, const struct target *target)
{
	char **description;

	while (writer->descriptions.count <= target->index)
		*vec_push(&writer->descriptions) = NULL;
	description = &writer->descriptions.items[target->index];
	if (!*description)
		*description = writer->format->describe(target);
	return *description;
}

const char *record_comm(struct record_writer *writer, const struct record *record)
{
	struct thread *thread = &writer->threads[record->tid % THREAD_PLACES];

	if (thread->known && thread->tid == record->tid && !strcmp(thread->comm, record->comm))
		return thread->quoted;
	free(thread->quoted);
	*thread = (struct thread){ .known = true,
				   .tid = record->tid,
				   .quoted = writer->format->quote(record->comm) };
	memcpy(thread->comm, record->comm, sizeof(thread->comm));
	return thread->quoted;
}
