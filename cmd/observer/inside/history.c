// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/inside/history.h"

#include <sys/param.h>

struct thread_history *history_thread(struct history *history, __u32 tid)
{
	size_t at = vec_lower_bound(thread, &history->threads, thread->tid < tid);
	struct thread_history *threads;

	if (at < history->threads.count && history->threads.items[at].tid == tid)
		return &history->threads.items[at];
	vec_push(&history->threads);
	threads = history->threads.items;
	memmove(threads + at + 1, threads + at,
		(history->threads.count - 1 - at) * sizeof(*threads));
	threads[at] = (struct thread_history){ .tid = tid };
	return &threads[at];
}

static size_t bytes_of(const struct thread_event *event)
{
	return sizeof(*event) + event->copy_bytes;
}

static void trim(struct history *history, struct thread_events *events, size_t max_bytes)
{
	size_t dropped = 0;

	while (events->bytes > max_bytes) {
		struct thread_event *event = &events->items[dropped++];

		events->bytes -= bytes_of(event);
		history->bytes -= bytes_of(event);
		events->whole_from_ns = MAX(events->whole_from_ns, event->time_ns + 1);
		if (event->copy_bytes)
			free(event->copy);
	}
	if (!dropped)
		return;
	events->room = events->count -= dropped;
	memmove(events->items, events->items + dropped, events->count * sizeof(*events->items));
	if (events->count)
		events->items = xrealloc(events->items, events->count, sizeof(*events->items));
	else
		free(take_ptr(events->items));
}

static void trim_thread(struct history *history, struct thread_history *thread, size_t max_bytes)
{
	for (enum event_kind kind = 0; kind < EVENT_KINDS; kind++)
		trim(history, &thread->events[kind], max_bytes);
}

void history_add(struct history *history, struct thread_events *events, struct thread_event event)
{
	size_t goal = history->max_bytes / 4 * 3;

	*vec_push(events) = event;
	events->bytes += bytes_of(&event);
	history->bytes += bytes_of(&event);
	if (history->bytes <= history->max_bytes)
		return;
	for (size_t each = goal; history->bytes > goal; each = each * 3 / 4) {
		vec_for(thread, &history->threads)
			trim_thread(history, thread, each);
	}
}

size_t events_from(const struct thread_events *events, __u64 time_ns)
{
	return vec_lower_bound(event, events, event->time_ns < time_ns);
}

void history_forget(struct history *history, __u64 before_ns)
{
	size_t kept = 0;

	vec_for(thread, &history->threads) {
		if (thread->exited_ns && thread->exited_ns < before_ns)
			trim_thread(history, thread, 0);
		else
			history->threads.items[kept++] = *thread;
	}
	history->threads.count = kept;
}

void history_clear(struct history *history)
{
	vec_for(thread, &history->threads)
		trim_thread(history, thread, 0);
	vec_free(&history->threads);
}
