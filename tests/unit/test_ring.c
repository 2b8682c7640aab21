// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The reader of perf buffers, on buffers that the test fills as the kernel does. */
#include "perf/ring.h"
#include "random.h"
#include "unit.h"

#define CPUS 7
#define RING_BYTES 512

struct item {
	struct ring_sample sample;
	__u64 serial;
	__u64 padding[3];
};

struct seen {
	__u64 serials[4096];
	__u64 times[4096];
	size_t count;
	size_t limit;
};

static struct rings *make_rings(void)
{
	struct rings *rings = xcalloc(1, sizeof(*rings));

	for (int cpu = 0; cpu < CPUS; cpu++)
		*vec_push(&rings->rings) = (struct ring){
			.cpu = cpu,
			.page = xcalloc(1, sizeof(struct perf_event_mmap_page)),
			.data = xcalloc(1, RING_BYTES),
			.size = RING_BYTES,
		};
	return rings;
}

static void drop_rings(struct rings *rings)
{
	vec_for(ring, &rings->rings) {
		free(ring->page);
		free(ring->data);
	}
	vec_free(&rings->rings);
	free(rings);
}
DEFINE_CLEANUP(struct rings *, drop_rings)

static bool put_record(struct ring *ring, const struct perf_event_header *header)
{
	if (ring->page->data_head + header->size - ring->page->data_tail > RING_BYTES)
		return false;
	for (size_t i = 0; i < header->size; i++)
		ring->data[ring->page->data_head++ % RING_BYTES] = ((const char *)header)[i];
	return true;
}

static bool put_item(struct ring *ring, __u64 serial, __u64 time_ns, size_t padding)
{
	struct item item = {
		.sample = { .header = { .type = PERF_RECORD_SAMPLE,
					.size = offsetof(struct item, padding) + 8 * padding },
			    .tid = ring->cpu,
			    .time_ns = time_ns },
		.serial = serial,
	};

	return put_record(ring, &item.sample.header);
}

static bool remember(void *context, int cpu, const struct ring_sample *sample)
{
	struct seen *seen = context;

	assert_int_equal(sample->tid, cpu);
	if (seen->count == seen->limit)
		return false;
	seen->times[seen->count] = sample->time_ns;
	seen->serials[seen->count++] = ((const struct item *)sample)->serial;
	return true;
}

TEST(every_sample_comes_once_and_in_order_however_passes_end)
{
	AUTO(drop_ringsp) struct rings *rings = make_rings();
	struct seen seen = {};
	__u64 random = 1;
	__u64 sent = 0;

	while (sent < ARRAY_SIZE(seen.serials)) {
		struct ring *ring = &rings->rings.items[(random_next(&random) >> 32) % CPUS];

		if (put_item(ring, sent, 10 * sent, (random_next(&random) >> 32) % 4)) {
			sent++;
			continue;
		}
		seen.limit = seen.count + (random_next(&random) >> 32) % 80;
		assert_int_equal(rings_drain(rings, remember, &seen), seen.limit >= sent);
	}
	seen.limit = sent;
	assert_true(rings_drain(rings, remember, &seen));
	assert_int_equal(seen.count, sent);
	assert_int_equal(rings->seen, sent);
	for (__u64 i = 0; i < sent; i++) {
		assert_int_equal(seen.serials[i], i);
		assert_int_equal(seen.times[i], 10 * i);
	}
}

TEST(a_sample_that_was_overtaken_does_not_turn_time_back)
{
	AUTO(drop_ringsp) struct rings *rings = make_rings();
	struct seen seen = { .limit = 2 };

	put_item(&rings->rings.items[0], 0, 100, 0);
	rings_drain(rings, remember, &seen);
	put_item(&rings->rings.items[1], 1, 90, 0);
	rings_drain(rings, remember, &seen);
	assert_int_equal(seen.count, 2);
	assert_int_equal(seen.times[1], 100);
}

TEST(losses_are_counted_and_not_passed_on)
{
	AUTO(drop_ringsp) struct rings *rings = make_rings();
	struct ring *ring = &rings->rings.items[3];
	struct seen seen = { .limit = 10 };
	struct {
		struct perf_event_header header;
		__u64 id, lost;
	} other = { { .type = PERF_RECORD_LOST, .size = sizeof(other) }, .id = 9, .lost = 41 };

	put_record(ring, &other.header);
	put_item(ring, 0, 1, 0);
	put_record(ring, &other.header);
	assert_true(rings_drain(rings, remember, &seen));
	assert_int_equal(seen.count, 1);
	assert_int_equal(rings->lost, 82);
	assert_int_equal(ring->page->data_tail, ring->page->data_head);
}

static void put_pause(struct ring *ring, __u32 type, __u64 time_ns)
{
	struct {
		struct perf_event_header header;
		__u64 time_ns, id, stream_id;
	} record = { { .type = type, .size = sizeof(record) }, .time_ns = time_ns };

	assert_true(put_record(ring, &record.header));
}

TEST(pauses_add_up_for_each_cpu_and_the_longest_sum_is_taken_once)
{
	AUTO(drop_ringsp) struct rings *rings = make_rings();
	struct ring *twice = &rings->rings.items[1];
	struct ring *once = &rings->rings.items[4];
	struct seen seen = { .limit = 10 };

	/* The record of its beginning was lost. */
	put_pause(once, PERF_RECORD_UNTHROTTLE, 900);
	put_pause(once, PERF_RECORD_THROTTLE, 1000);
	put_pause(once, PERF_RECORD_UNTHROTTLE, 1040);
	put_pause(twice, PERF_RECORD_THROTTLE, 1000);
	put_pause(twice, PERF_RECORD_UNTHROTTLE, 1030);
	put_pause(twice, PERF_RECORD_THROTTLE, 2000);
	/* The kernel still writes the sample that was one too many. */
	put_item(twice, 0, 2001, 0);
	rings_drain(rings, remember, &seen);
	assert_true(rings_are_paused(rings));

	put_pause(twice, PERF_RECORD_UNTHROTTLE, 2025);
	rings_drain(rings, remember, &seen);
	assert_false(rings_are_paused(rings));
	assert_int_equal(seen.count, 1);
	assert_int_equal(rings_take_paused_ns(rings), 55);
	assert_int_equal(rings_take_paused_ns(rings), 0);
}

RUN_TESTS(cmocka_unit_test(every_sample_comes_once_and_in_order_however_passes_end),
	  cmocka_unit_test(a_sample_that_was_overtaken_does_not_turn_time_back),
	  cmocka_unit_test(losses_are_counted_and_not_passed_on),
	  cmocka_unit_test(pauses_add_up_for_each_cpu_and_the_longest_sum_is_taken_once))
