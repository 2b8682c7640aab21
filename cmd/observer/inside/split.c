// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/inside/split.h"

#include <stdint.h>
#include <sys/param.h>

/* Marks it as this record's unless an earlier one had it. */
static bool is_new(struct thread_event *event, const struct record *record)
{
	event->reported_ns = event->reported_ns ?: record->end_ns;
	return event->reported_ns == record->end_ns;
}

static void add_stack(struct split *split, const struct record *record, struct inside_stack stack)
{
	*vec_push(&stack.frames) =
		(struct stack_frame){ record->target->name,
				      .in_kernel = record->target->kind->code == CODE_KERNEL };
	*vec_push(&split->inside.stacks) = stack;
}

/* Adds `stack` with the frames of the event, and takes its time from `rest`. */
static void add_sampled(struct split *split, const struct record *record,
			const struct thread_event *event, struct inside_stack stack,
			struct inside_stack *rest)
{
	if (!frames_inside(split->stacks, record, event, &stack.frames, &split->callers)) {
		vec_free(&stack.frames);
		return;
	}
	rest->ns -= stack.ns;
	rest->new_ns -= stack.new_ns;
	add_stack(split, record, stack);
}

/* A wait's stack is taken after the thread came back from the one before. */
static bool add_waits(struct split *split, const struct record *record,
		      struct thread_history *thread, struct inside_stack *rests)
{
	struct thread_events *waits = &thread->events[EVENT_WAIT];
	const struct thread_events *stacks = &thread->events[EVENT_WAIT_STACK];
	size_t end = events_from(waits, record->end_ns);
	__u64 back_ns = record->start_ns;

	for (size_t i = events_from(waits, record->start_ns); i < end; i++) {
		struct thread_event *wait = &waits->items[i];
		struct inside_stack stack = { wait->is_preempted ? THREAD_PREEMPTED
								 : THREAD_BLOCKED,
					      .ns = wait->back_ns - wait->time_ns };
		size_t taken = events_from(stacks, back_ns);

		if (wait->time_ns < back_ns || wait->back_ns < wait->time_ns ||
		    wait->back_ns > record->end_ns)
			return false;
		back_ns = wait->back_ns;
		if (is_new(wait, record)) {
			stack.new_ns = stack.ns;
			*vec_push(&split->inside.new_waits) =
				(struct inside_wait){ stack.state, wait->time_ns, back_ns };
		}
		split->inside.ns[stack.state] += stack.ns;
		rests[stack.state].ns += stack.ns;
		rests[stack.state].new_ns += stack.new_ns;
		if (taken < stacks->count && stacks->items[taken].time_ns <= wait->time_ns)
			add_sampled(split, record, &stacks->items[taken], stack,
				    &rests[stack.state]);
	}
	return true;
}

/* The samples share the running time evenly. Where some are missing, the rest cannot speak for
 * them. */
static void add_samples(struct split *split, const struct record *record,
			struct thread_events *samples, struct inside_stack *rest)
{
	size_t first = events_from(samples, record->start_ns);
	size_t end = events_from(samples, record->end_ns);
	bool is_whole = record->start_ns >= samples->whole_from_ns &&
			!ring_gaps_overlap(&split->sample_gaps, record->start_ns, record->end_ns);
	__u64 max_each_ns = is_whole ? UINT64_MAX : split->period_ns;
	__u64 left_ns = rest->ns;
	__u64 new_left_ns = rest->new_ns;
	size_t new_count = 0;

	for (size_t i = first; i < end; i++)
		new_count += is_new(&samples->items[i], record);
	for (size_t i = first; i < end; i++) {
		struct inside_stack stack = { THREAD_RUNNING,
					      .ns = MIN(left_ns / (end - i), max_each_ns) };

		if (is_new(&samples->items[i], record) && new_count) {
			stack.new_ns = MIN(new_left_ns / new_count, max_each_ns);
			new_count--;
		}
		left_ns -= stack.ns;
		new_left_ns -= stack.new_ns;
		add_sampled(split, record, &samples->items[i], stack, rest);
	}
}

/* What is left of a call's running time without that of the records inside it. */
static __u64 new_running_ns(const struct thread_events *records, const struct record *record,
			    __u64 ns)
{
	for (size_t i = events_from(records, record->start_ns + 1); i < records->count; i++) {
		if (records->items[i].time_ns < record->end_ns)
			ns -= MIN(ns, records->items[i].new_running_ns);
	}
	return ns;
}

/* The names are interned. */
static int compare_frames(const void *a, const void *b)
{
	const struct inside_stack *left = a;
	const struct inside_stack *right = b;
	int order = COMPARE(left->state, right->state)
			    ?: COMPARE(left->frames.count, right->frames.count);

	for (size_t i = 0; !order && i < left->frames.count; i++)
		order = COMPARE((uintptr_t)left->frames.items[i].name,
				(uintptr_t)right->frames.items[i].name);
	return order;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct inside_stack *)b)->ns, ((const struct inside_stack *)a)->ns);
}

/* Stacks of the same functions become one, which keeps the source lines that they agree on. */
static void merge_stacks(struct inside *inside)
{
	size_t kept = 0;

	vec_sort(&inside->stacks, compare_frames);
	vec_for(stack, &inside->stacks) {
		struct inside_stack *last = kept ? &inside->stacks.items[kept - 1] : NULL;

		if (!last || compare_frames(last, stack)) {
			inside->stacks.items[kept++] = *stack;
			continue;
		}
		last->ns += stack->ns;
		last->new_ns += stack->new_ns;
		for (size_t i = 0; i < last->frames.count; i++) {
			if (last->frames.items[i].source != stack->frames.items[i].source)
				last->frames.items[i].source = NULL;
		}
		vec_free(&stack->frames);
	}
	inside->stacks.count = kept;
	vec_sort(&inside->stacks, compare_times);
}

bool split_record(struct split *split, const struct record *record)
{
	struct thread_history *thread = history_thread(split->history, record->tid);
	struct thread_events *records = &thread->events[EVENT_RECORD];
	struct inside_stack rests[THREAD_STATES] = {};
	struct inside_stack *running = &rests[THREAD_RUNNING];
	struct thread_event ended = { .time_ns = record->end_ns };
	__u64 *ns = split->inside.ns;

	split_clear(split);
	if (record->start_ns < thread->events[EVENT_WAIT].whole_from_ns ||
	    ring_gaps_overlap(&split->wait_gaps, record->start_ns, record->end_ns) ||
	    record->end_ns < record->start_ns || !add_waits(split, record, thread, rests))
		return false;
	ns[THREAD_RUNNING] =
		record->end_ns - record->start_ns - ns[THREAD_BLOCKED] - ns[THREAD_PREEMPTED];
	running->ns = ns[THREAD_RUNNING];
	running->new_ns = ended.new_running_ns = new_running_ns(records, record, running->ns);
	add_samples(split, record, &thread->events[EVENT_SAMPLE], running);
	for (enum thread_state state = 0; state < THREAD_STATES; state++) {
		rests[state].state = state;
		if (!rests[state].ns && !rests[state].new_ns)
			continue;
		vec_push(&rests[state].frames)->name = STACK_NOT_SAMPLED;
		add_stack(split, record, rests[state]);
	}
	merge_stacks(&split->inside);
	if (events_from(records, record->end_ns) == records->count)
		history_add(split->history, records, ended);
	return true;
}

void split_clear(struct split *split)
{
	vec_for(stack, &split->inside.stacks)
		vec_free(&stack->frames);
	vec_free(&split->inside.stacks);
	vec_free(&split->inside.new_waits);
	vec_free(&split->callers);
	split->inside = (struct inside){};
}
