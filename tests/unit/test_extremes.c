// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "extremes.h"

#include <pthread.h>

#include "unit.h"

#define RECORDS 4000000

/* Every value is a new record, so two threads that run at once store nearly all the time. */
struct race {
	__u64 which;
	__u64 kept;
	__u64 next;
	__u64 undone; /* records that a lesser value has overwritten */
};

static void *set_records(void *context)
{
	struct race *race = context;
	__u64 rank;

	while ((rank = __atomic_add_fetch(&race->next, 1, __ATOMIC_SEQ_CST)) <= RECORDS) {
		keep_extreme(&race->kept, rank ^ race->which, race->which);
		if ((__atomic_load_n(&race->kept, __ATOMIC_SEQ_CST) ^ race->which) < rank)
			__atomic_add_fetch(&race->undone, 1, __ATOMIC_SEQ_CST);
	}
	return NULL;
}

static void check_race(__u64 which)
{
	struct race race = { .which = which, .kept = which };
	pthread_t other;

	assert_int_equal(pthread_create(&other, NULL, set_records, &race), 0);
	set_records(&race);
	assert_int_equal(pthread_join(other, NULL), 0);
	assert_int_equal(race.undone, 0);
	assert_int_equal(race.kept, RECORDS ^ which);
}

TEST(no_thread_undoes_the_record_of_another)
{
	check_race(KEEP_MAX);
	check_race(KEEP_MIN);
}

TEST(a_lesser_value_changes_nothing)
{
	__u64 max = 7;
	__u64 min = 7;

	keep_extreme(&max, 6, KEEP_MAX);
	keep_extreme(&min, 8, KEEP_MIN);
	assert_int_equal(max, 7);
	assert_int_equal(min, 7);
}

RUN_TESTS(cmocka_unit_test(no_thread_undoes_the_record_of_another),
	  cmocka_unit_test(a_lesser_value_changes_nothing))
