// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The code that `method patch` runs in the target, at each entry and exit. It is freestanding and
 * position-independent: it has no data of its own, calls nothing, makes no system call, uses only
 * the general registers and never waits. The stubs save those, and call the functions at the end.
 */
#include "frames.h"

#define CALLED_BY_STUB static __attribute__((used))
#define KEYED_AT_ENTRY (HOOK_BY_ARG | HOOK_BY_CALLER | HOOK_TREE)

ALWAYS_INLINE __u32 func_of(const struct saved *saved)
{
	return saved->cookie & MAX_FUNC;
}

ALWAYS_INLINE __u64 argument(const struct hook_func *func, const struct saved *saved, __u32 index)
{
	return saved->args[func->arg_registers[index] % ARG_REGISTERS];
}

ALWAYS_INLINE __u32 count_in(hook_t *hook, __u32 at)
{
	if (at)
		((struct hook_cell *)shared_at(hook, at))->runs++;
	return at;
}

/* Of each `every` calls one is timed, at random, so that no rhythm of the program's is met. */
COLD void choose_next(hook_t *hook, struct hook_thread *thread, struct hook_cell *cell, __u32 func)
{
	__u32 every = shared_of(hook)->funcs[func].every ?: 1 + cell->runs / UNTHROTTLED_CALLS;
	__u32 skipped;

	thread->random =
		(thread->random ?: (__u32)thread->key ^ thread->next_cell) * 1664525 + 1013904223;
	skipped = (__u64)thread->random * every >> 32;
	cell->countdown = cell->rest + skipped + 1;
	cell->rest = every - skipped - 1;
	cell->weight = hook->settings.flags & HOOK_WEIGHS ? every : 1;
}

/* For how many calls this one's time stands; 0 if it is not timed. */
ALWAYS_INLINE __u32 weight_of_call(hook_t *hook, struct hook_thread *thread, struct hook_cell *cell,
				   __u32 func)
{
	__u32 weight;

	if (!has_clock(hook))
		return 0;
	if (!(hook->settings.flags & HOOK_SKIPS))
		return 1;
	if (unlikely(!cell->countdown))
		choose_next(hook, thread, cell, func);
	if (--cell->countdown)
		return 0;
	weight = cell->weight;
	choose_next(hook, thread, cell, func);
	return weight;
}

/* `frame` follows the innermost open call. */
static __attribute__((noinline)) void count_by_keys(hook_t *hook, struct hook_thread *thread,
						    const struct saved *saved, struct frame *frame)
{
	__u32 flags = hook->settings.flags;
	__u32 func = frame->func;
	__u32 parent = frame[-1].node;

	if (flags & HOOK_BY_ARG)
		frame->arg_cell = count_in(
			hook, keyed_cell(hook, thread, func, CELL_ARG,
					 (__s64)argument(&shared_of(hook)->funcs[func], saved, 0)));
	if (flags & HOOK_BY_CALLER)
		frame->caller_cell = count_in(
			hook, keyed_cell(hook, thread, func, CELL_CALLER, (__s64)frame->caller));
	if (!(flags & HOOK_TREE))
		return;
	/* A call whose caller has no node gets none, and stays in the last one that has. */
	frame->node = has_frames(thread) && !parent
			      ? 0
			      : count_in(hook, keyed_cell(hook, thread, func, CELL_NODE,
							  has_frames(thread) ? parent : 0));
	if (!frame->node)
		shared_of(hook)->is_tree_partial = true;
}

static __attribute__((noinline)) void begin_record(hook_t *hook, const struct saved *saved,
						   struct frame *frame)
{
	struct hook_func *func = &shared_of(hook)->funcs[frame->func];
	__u64 last;

	for (__u32 i = 0; i < hook->settings.arg_count; i++)
		frame->args[i] = argument(func, saved, i);
	frame->start = ticks_before();
	last = __atomic_exchange_n(&func->last_start, frame->start, __ATOMIC_RELAXED);
	frame->gap = last && last < frame->start ? frame->start - last : 0;
}

ALWAYS_INLINE void open_call(hook_t *hook, struct hook_thread *thread, const struct saved *saved)
{
	const struct hook_costs *costs = &shared_of(hook)->costs;
	__u64 caller = site_caller(saved);
	__u32 flags = hook->settings.flags;
	__u32 func = func_of(saved);
	__u64 sp = site_sp(saved);
	struct frame *frame;
	__u32 cell;

	if (unlikely(top_frame(hook, thread)->sp <= sp) && !(saved->cookie & COOKIE_NO_FRAME) &&
	    !frames_settle(hook, thread, sp, caller, func)) {
		thread->probes += costs->untimed_hit;
		return;
	}
	frame = next_frame(hook, thread);
	cell = likely(frame) ? count_in(hook, whole_cell(hook, thread, func)) : 0;
	if (unlikely(!cell)) {
		shared_add(&shared_of(hook)->funcs[func].uncounted);
		return;
	}
	frame->sp = sp;
	frame->caller = caller;
	frame->func = func;
	frame->cell = cell;
	frame->marks = 0;
	if (flags & KEYED_AT_ENTRY)
		count_by_keys(hook, thread, saved, frame);
	if (unlikely(saved->cookie & COOKIE_NO_FRAME)) {
		thread->probes += costs->untimed_hit;
		return;
	}
	frame->weight = weight_of_call(hook, thread, shared_at(hook, cell), func);
	thread->top += sizeof(*frame);
	if (!frame->weight) {
		thread->probes += costs->untimed_hit;
		thread->untimed++;
		return;
	}
	frame->probes = thread->probes += costs->timed_hit;
	frame->done = thread->done;
	frame->untimed = thread->untimed;
	if (flags & HOOK_TRACES)
		begin_record(hook, saved, frame);
	else
		frame->start = ticks_before();
}

static __attribute__((noinline)) void send_record(hook_t *hook, struct hook_thread *thread,
						  const struct frame *frame, __u64 ns,
						  const __u64 *result)
{
	const struct hook_settings *settings = &hook->settings;
	struct hook_shared *shared = shared_of(hook);
	__u64 number = __atomic_load_n(&shared->record_head, __ATOMIC_RELAXED);
	struct hook_record *record;
	__u64 began;

	/* No other record can get its number between these two steps, so times follow numbers. */
	do {
		began = ticks_after();
		if ((__s64)(number - __atomic_load_n(&shared->record_tail, __ATOMIC_ACQUIRE)) >=
		    settings->record_count) {
			shared_add(&shared->records_dropped);
			rare_work_end(hook, thread, began);
			return;
		}
	} while (!__atomic_compare_exchange_n(&shared->record_head, &number, number + 1, true,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	record = shared_at(hook, settings->records_at + (number & (settings->record_count - 1)) *
								settings->record_size);
	record->start = frame->start;
	record->end = began;
	record->gap = frame->gap;
	record->cost_ns = ns;
	record->ret = result ? *result : 0;
	record->has_ret = result != NULL;
	record->func = frame->func;
	record->chunk = thread->chunk;
	record->tid = current_tid(hook);
	record->cpu = current_cpu();
	for (__u32 i = 0; i < settings->arg_count; i++)
		record->args[i] = frame->args[i];
	__atomic_store_n(&record->number, number + 1, __ATOMIC_RELEASE);
	rare_work_end(hook, thread, began);
}

/* `outcome` is NULL for a call that was not timed, and `result` for one that ends in a jump. */
static __attribute__((noinline)) void close_by_keys(hook_t *hook, struct hook_thread *thread,
						    const struct frame *frame,
						    const struct outcome *outcome,
						    const __u64 *result)
{
	__u32 flags = hook->settings.flags;
	__u32 ret_cell = 0;

	if (flags & HOOK_BY_RET && result)
		ret_cell = count_in(hook, keyed_cell(hook, thread, frame->func, CELL_RET,
						     result_as_number(*result)));
	if (!outcome)
		return;
	if (ret_cell)
		cell_add(hook, thread, ret_cell, outcome);
	if (flags & HOOK_BY_ARG && frame->arg_cell)
		cell_add(hook, thread, frame->arg_cell, outcome);
	if (flags & HOOK_BY_CALLER && frame->caller_cell)
		cell_add(hook, thread, frame->caller_cell, outcome);
	if (flags & HOOK_TREE && frame->node)
		cell_add_sums(shared_at(hook, frame->node), outcome);
}

/* `probes` is the thread's at the time `end`. */
ALWAYS_INLINE struct outcome outcome_of(hook_t *hook, const struct hook_thread *thread,
					const struct frame *frame, __u64 end, __u64 probes)
{
	__s64 ticks = (__s64)(end - frame->start);
	struct outcome outcome = { .raw = (ticks > 0 ? ticks : 0) << TICK_FRACTION_BITS,
				   .callees = thread->done - frame->done,
				   .weight = frame->weight };

	outcome.net =
		(__s64)(outcome.raw - shared_of(hook)->costs.window - (probes - frame->probes));
	outcome.ns = (unsigned __int128)(__u64)(outcome.net > 0 ? outcome.net : 0) *
			     hook->settings.ns_per_tick >>
		     64;
	return outcome;
}

ALWAYS_INLINE void close_timed(hook_t *hook, struct hook_thread *thread, struct frame *frame,
			       __u64 end, __u64 probes, const __u64 *result)
{
	const struct hook_settings *settings = &hook->settings;
	bool has_migrated = frame->marks & FRAME_MIGRATED;
	struct outcome outcome;

	/* A coroutine that has changed threads cannot tell what its callees cost. */
	if (unlikely(has_migrated)) {
		frame->probes = probes;
		frame->done = thread->done;
		frame->untimed = thread->untimed;
	}
	outcome = outcome_of(hook, thread, frame, end, probes);
	thread->done = frame->done + (has_migrated ? 0 : outcome.net);
	if (unlikely(thread->untimed != frame->untimed))
		((struct hook_cell *)shared_at(hook, frame->cell))->has_untimed_callees = true;
	if (unlikely(!cell_add(hook, thread, frame->cell, &outcome))) {
		shared_add(&shared_of(hook)->funcs[frame->func].table_full);
		return;
	}
	if (settings->flags & (KEYED_AT_ENTRY | HOOK_BY_RET)) {
		struct outcome copy = outcome; /* so that the usual one can stay in registers */

		close_by_keys(hook, thread, frame, &copy, result);
	}
	if (settings->flags & HOOK_TRACES &&
	    (__s64)(settings->flags & HOOK_ABOVE_GAP ? frame->gap : outcome.ns) > settings->above)
		send_record(hook, thread, frame, outcome.ns, result);
}

/* An exit that several functions share ends only the calls of those that can come to it. */
ALWAYS_INLINE bool ends_here(hook_t *hook, const struct frame *frame, const struct saved *saved)
{
	return likely(frame->func == func_of(saved)) ||
	       (shared_of(hook)->funcs[frame->func].reach >>
				(saved->cookie >> COOKIE_EXIT_SHIFT) % 64 &
			1 &&
		frame->caller == site_caller(saved));
}

/* The last function of a chain of tail calls ends first: it is a callee of the one before it. */
ALWAYS_INLINE void close_calls(hook_t *hook, struct hook_thread *thread, const struct saved *saved,
			       const __u64 *result)
{
	const struct hook_costs *costs = &shared_of(hook)->costs;
	const struct frame *top = top_frame(hook, thread);
	__u64 end = top->marks & FRAME_ENDED ? top->gap : 0;
	__u64 probes = thread->probes;

	for (struct frame *frame = top_frame(hook, thread); frame->sp == site_sp(saved); frame--) {
		thread->top -= sizeof(*frame);
		if (unlikely(!ends_here(hook, frame, saved))) {
			frame_abandon(hook, frame->func);
			frame_add_unsure(hook, thread, frame);
		} else if (frame->weight && likely(!hook->process.no_clock)) {
			end = end ?: ticks_after();
			close_timed(hook, thread, frame, end, probes, result);
			thread->probes += costs->timed_hit;
		} else {
			if (hook->settings.flags & HOOK_TIMES)
				((struct hook_cell *)shared_at(hook, frame->cell))->untimed++;
			if (hook->settings.flags & HOOK_BY_RET)
				close_by_keys(hook, thread, frame, NULL, result);
			thread->probes += costs->untimed_hit;
		}
	}
}

CALLED_BY_STUB void hook_count(hook_t *hook, const struct saved *saved)
{
	struct hook_thread *thread = thread_enter(hook, site_sp(saved));

	if (!thread || !count_in(hook, whole_cell(hook, thread, func_of(saved))))
		shared_add(&shared_of(hook)->funcs[func_of(saved)].uncounted);
	if (thread)
		thread_leave(thread);
}

CALLED_BY_STUB void hook_entry(hook_t *hook, const struct saved *saved)
{
	struct hook_thread *thread = thread_enter(hook, site_sp(saved));

	if (unlikely(!thread)) {
		shared_add(&shared_of(hook)->funcs[func_of(saved)].uncounted);
		return;
	}
	open_call(hook, thread, saved);
	thread_leave(thread);
}

CALLED_BY_STUB void hook_exit(hook_t *hook, const struct saved *saved, bool returns)
{
	struct hook_thread *thread = thread_enter(hook, site_sp(saved));

	if (unlikely(!thread))
		return;
	if (!frame_is_open_at(top_frame(hook, thread), site_sp(saved)) &&
	    !frames_find(hook, thread, saved))
		thread->probes += shared_of(hook)->costs.untimed_hit;
	close_calls(hook, thread, saved, returns ? &saved->result : NULL);
	thread_leave(thread);
}

CALLED_BY_STUB void hook_again(hook_t *hook, const struct saved *saved)
{
	struct hook_thread *thread = thread_enter(hook, site_sp(saved));

	if (unlikely(!thread))
		return;
	if (frame_is_open_at(top_frame(hook, thread), site_sp(saved)) ||
	    frames_find(hook, thread, saved))
		top_frame(hook, thread)->marks |= FRAME_LOOPS;
	thread->probes += shared_of(hook)->costs.untimed_hit;
	thread_leave(thread);
}

#define DEFINE(name, value) asm(".set " #name ", %c0" ::"i"(value))
#define OFFSET(name, type, member) DEFINE(name, offsetof(struct type, member))

/* What the stubs know of the C. */
CALLED_BY_STUB void define_for_stubs(void)
{
	OFFSET(HEADER_SHARED, hook_header, process.shared);
	OFFSET(HEADER_STATE, hook_header, process.state);
	OFFSET(HEADER_TID_OFFSET, hook_header, process.tid_offset);
	OFFSET(HEADER_IS_TRACED, hook_header, settings.is_traced);
	OFFSET(HEADER_NO_CLOCK, hook_header, process.no_clock);
	OFFSET(HEADER_NS_PER_TICK, hook_header, settings.ns_per_tick);
	OFFSET(HEADER_FLAGS, hook_header, settings.flags);
	OFFSET(HEADER_SHARED_SIZE, hook_header, settings.shared_size);
	OFFSET(HEADER_STUBS, hook_header, stubs);
	OFFSET(SHARED_WINDOW, hook_shared, costs.window);
	OFFSET(SHARED_TIMED_HIT, hook_shared, costs.timed_hit);
	OFFSET(STATE_THREADS, state, threads);
	OFFSET(THREAD_KEY, hook_thread, key);
	OFFSET(THREAD_CELLS, hook_thread, cells);
	OFFSET(THREAD_TOP, hook_thread, top);
	OFFSET(THREAD_LAST, hook_thread, last);
	OFFSET(THREAD_BUSY_SP, hook_thread, busy_sp);
	OFFSET(THREAD_PROBES_COST, hook_thread, probes);
	OFFSET(THREAD_DONE, hook_thread, done);
	OFFSET(FRAME_SP, frame, sp);
	OFFSET(FRAME_CALLER, frame, caller);
	OFFSET(FRAME_START, frame, start);
	OFFSET(FRAME_PROBES, frame, probes);
	OFFSET(FRAME_DONE, frame, done);
	OFFSET(FRAME_FUNC, frame, func);
	OFFSET(FRAME_CELL, frame, cell);
	OFFSET(FRAME_WEIGHT, frame, weight);
	OFFSET(FRAME_MARKS, frame, marks);
	OFFSET(FRAME_GAP, frame, gap);
	OFFSET(CELL_RUNS, hook_cell, runs);
	OFFSET(CELL_COUNT, hook_cell, count);
	OFFSET(CELL_RAW, hook_cell, raw);
	OFFSET(CELL_NET, hook_cell, net);
	OFFSET(CELL_CALLEES, hook_cell, callees);
	OFFSET(CELL_MIN, hook_cell, min_ns);
	OFFSET(CELL_MAX, hook_cell, max_ns);
	OFFSET(CELL_BLOCKS, hook_cell, blocks);
	DEFINE(FRAME_BYTES, sizeof(struct frame));
	DEFINE(FRAME_ENDED, FRAME_ENDED);
	DEFINE(HASH_FACTOR, HASH_FACTOR);
	DEFINE(THREAD_BITS, THREAD_BITS);
	DEFINE(THREAD_SIZE_BITS, THREAD_SIZE_BITS);
	DEFINE(HOOK_TIMES, HOOK_TIMES);
	DEFINE(MAX_FUNC, MAX_FUNC);
	DEFINE(TICK_FRACTION_BITS, TICK_FRACTION_BITS);
	DEFINE(HIST_STEP_BITS, HIST_STEP_BITS);
	DEFINE(HIST_VALUE_BITS, HIST_VALUE_BITS);
	DEFINE(BLOCK_BYTES, BLOCK_BYTES);
	DEFINE(STACK_PAGE_BYTES, STACK_PAGE_BYTES);
}
