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

struct call_node *record_enter_frames(struct record_writer *writer, struct call_node *node,
				      const struct stack_frames *frames, size_t count,
				      struct sample_sum sum)
{
	while (count--) {
		const struct stack_frame *frame = &frames->items[count];
		struct call_site site = { frame->in_kernel ? CALL_KERNEL : CALL_FUNC,
					  names_intern(&writer->names, frame->name), NULL };

		node = call_enter(node, site, sum);
	}
	return node;
}

void record_enter_inside(struct record_writer *writer, struct call_node *node,
			 const struct inside_stack *stack, __u64 ns)
{
	struct sample_sum sum = { .value = ns };

	node = record_enter_frames(writer, node, &stack->frames, stack->frames.count - 1, sum);
	if (stack->state != THREAD_RUNNING)
		call_enter_wait(
			node, stack->state == THREAD_BLOCKED ? CALL_BLOCKED : CALL_PREEMPTED, sum);
}
