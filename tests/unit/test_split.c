// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The time of a call, from histories that are whole and that are not. */
#include "observer/inside/split.h"
#include "target/kernel/functions.h"
#include "unit.h"

#define TID 7

static const struct target target = { .kind = &kernel_kind, .name = "traced" };

static void add_wait(struct history *history, __u32 tid, __u64 from_ns, __u64 to_ns, bool preempted)
{
	history_add(history, &history_thread(history, tid)->events[EVENT_WAIT],
		    (struct thread_event){ from_ns, .back_ns = to_ns, .is_preempted = preempted });
}

static bool split_call(struct split *split, __u32 tid, __u64 start_ns, __u64 end_ns)
{
	return split_record(split, &(struct record){ &target, start_ns, end_ns, .tid = tid });
}

static __u64 new_ns(const struct split *split)
{
	__u64 sum = 0;

	vec_for(stack, &split->inside.stacks)
		sum += stack->new_ns;
	return sum;
}

TEST(a_caller_has_all_its_time_and_only_the_rest_is_new)
{
	AUTO(history_clear) struct history history = { .max_bytes = 1 << 20 };
	AUTO(split_clear) struct split split = { .history = &history };

	add_wait(&history, TID, 10, 90, false);
	add_wait(&history, TID, 110, 120, true);
	add_wait(&history, TID + 1, 120, 190, false);
	add_wait(&history, TID, 150, 170, false);
	add_wait(&history, TID, 210, 0, false);
	assert_true(split_call(&split, TID, 140, 180));
	assert_int_equal(new_ns(&split), 40);
	/* A record is offered again if the output had no room. */
	for (int i = 0; i < 2; i++) {
		assert_true(split_call(&split, TID, 100, 200));
		assert_int_equal(split.inside.ns[THREAD_RUNNING], 70);
		assert_int_equal(split.inside.ns[THREAD_BLOCKED], 20);
		assert_int_equal(split.inside.ns[THREAD_PREEMPTED], 10);
		assert_int_equal(new_ns(&split), 60);
		assert_int_equal(split.inside.new_waits.count, 1);
	}
}

TEST(a_call_with_a_missing_switch_has_no_split)
{
	AUTO(history_clear) struct history history = { .max_bytes = 1 << 20 };
	AUTO(split_clear) struct split split = { &history, .wait_gaps = { 10, 45, 50 } };

	add_wait(&history, TID, 110, 0, false);
	assert_false(split_call(&split, TID, 5, 15));
	assert_true(split_call(&split, TID, 20, 30));
	assert_false(split_call(&split, TID, 40, 60));
	assert_false(split_call(&split, TID, 100, 200));
	assert_true(split_call(&split, TID, 300, 400));
}

TEST(a_busy_thread_loses_its_past_and_a_sleeping_one_does_not)
{
	AUTO(history_clear) struct history history = { .max_bytes = 4096 };
	AUTO(split_clear) struct split split = { .history = &history };

	add_wait(&history, TID, 5, 99000, false);
	for (__u64 time_ns = 10; time_ns < 100000; time_ns += 10) {
		add_wait(&history, TID + 1, time_ns, time_ns + 4, false);
		assert_true(history.bytes <= history.max_bytes);
	}
	assert_true(split_call(&split, TID, 1, 100000));
	assert_int_equal(split.inside.ns[THREAD_BLOCKED], 98995);
	assert_false(split_call(&split, TID + 1, 1, 100000));
	assert_true(split_call(&split, TID + 1, 99900, 100000));
	assert_int_equal(split.inside.ns[THREAD_BLOCKED], 40);
}

RUN_TESTS(cmocka_unit_test(a_caller_has_all_its_time_and_only_the_rest_is_new),
	  cmocka_unit_test(a_call_with_a_missing_switch_has_no_split),
	  cmocka_unit_test(a_busy_thread_loses_its_past_and_a_sleeping_one_does_not))
