// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Random programs, whose calls must come out strictly nested on every track. */
#include "base/vec.h"
#include "format/trace/timeline.h"
#include "random.h"
#include "unit.h"

#define DEPTH_MAX 6

struct slice {
	__u64 start_ns;
	__u64 end_ns;
	__u32 track;
};

struct program {
	unsigned int threads;
	unsigned int stacks; /* more than threads: those of a thread are coroutines */
	bool goroutines; /* each stack is one */
	unsigned int calls;
};

struct stack {
	__u64 starts[DEPTH_MAX];
	unsigned int depth;
};

static int compare_slices(const void *a, const void *b)
{
	const struct slice *left = a;
	const struct slice *right = b;

	return COMPARE(left->track, right->track) ?: COMPARE(left->start_ns, right->start_ns);
}

/* Returns the number of tracks. */
static size_t check_nesting(struct slice *slices, size_t count)
{
	AUTO_FREE __u64 *ends = xcalloc(count, sizeof(*ends));
	size_t tracks = 0;
	size_t depth = 0;

	qsort(slices, count, sizeof(*slices), compare_slices);
	for (size_t i = 0; i < count; i++) {
		if (!i || slices[i].track != slices[i - 1].track) {
			tracks++;
			depth = 0;
		}
		while (depth && ends[depth - 1] < slices[i].start_ns)
			depth--;
		assert_true(!depth || slices[i].end_ns < ends[depth - 1]);
		ends[depth++] = slices[i].end_ns;
	}
	return tracks;
}

/* At each step some stack calls or returns. A call's corrected time is any part of its real one. */
static size_t run(struct program program, __u64 seed)
{
	AUTO_FREE struct stack *stacks = xcalloc(program.stacks, sizeof(*stacks));
	AUTO_FREE struct slice *slices = xcalloc(program.calls, sizeof(*slices));
	AUTO(timeline_freep) struct timeline *timeline = timeline_new();
	__u64 now_ns = 1;

	for (size_t count = 0; count < program.calls;) {
		unsigned int number = (random_next(&seed) >> 32) % program.stacks;
		struct timeline_owner owner = { .pid = 1, .tid = 1 + number % program.threads };
		struct stack *stack = &stacks[number];
		struct timeline_place place;
		__u64 start_ns;
		__u64 end_ns;

		now_ns += 2 + random_bits(&seed, 10);
		if (!stack->depth || (stack->depth < DEPTH_MAX && random_next(&seed) >> 63)) {
			stack->starts[stack->depth++] = now_ns;
			continue;
		}
		if (program.goroutines)
			owner = (struct timeline_owner){ .pid = 1,
							 .goroutine = 416ULL * (number + 1) };
		start_ns = stack->starts[--stack->depth];
		end_ns = start_ns + (random_next(&seed) >> 16) % (now_ns - start_ns);
		place = timeline_add(timeline, owner, "app", start_ns, end_ns);
		assert_in_range(place.end_ns, end_ns, now_ns + program.stacks);
		slices[count++] = (struct slice){ start_ns, place.end_ns, place.track };
	}
	return check_nesting(slices, program.calls);
}

TEST(threads_and_goroutines_need_one_track_each)
{
	for (__u64 seed = 1; seed <= 20; seed++) {
		assert_int_equal(run((struct program){ 4, 4, false, 3000 }, seed), 4);
		assert_int_equal(run((struct program){ 2, 50, true, 3000 }, seed), 50);
	}
}

TEST(coroutines_nest_on_further_tracks)
{
	for (__u64 seed = 1; seed <= 20; seed++)
		assert_in_range(run((struct program){ 2, 6, false, 3000 }, seed), 3, 6 * DEPTH_MAX);
}

TEST(slices_nest_past_every_limit)
{
	run((struct program){ 1, 3, false, 100000 }, 1);
	run((struct program){ 1, 5000, false, 20000 }, 2);
	run((struct program){ 30000, 60000, false, 200000 }, 3);
	run((struct program){ 1, 40000, true, 200000 }, 4);
}

TEST(a_caller_of_many_stays_on_its_thread)
{
	AUTO(timeline_freep) struct timeline *timeline = timeline_new();
	const struct timeline_owner owner = { .pid = 1, .tid = 7 };
	__u64 now_ns = 1000;
	__u64 seed = 1;

	for (int callers = 0; callers < 5; callers++) {
		__u64 start_ns = now_ns;

		for (int calls = 0; calls < 20000; calls++) {
			now_ns += 20 + random_bits(&seed, 12);
			timeline_add(timeline, owner, "app", now_ns, now_ns + 10);
		}
		assert_int_equal(timeline_add(timeline, owner, "app", start_ns, start_ns).track, 7);
		now_ns += 20;
	}
}

RUN_TESTS(cmocka_unit_test(threads_and_goroutines_need_one_track_each),
	  cmocka_unit_test(coroutines_nest_on_further_tracks),
	  cmocka_unit_test(slices_nest_past_every_limit),
	  cmocka_unit_test(a_caller_of_many_stays_on_its_thread))
