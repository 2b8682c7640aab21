// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/map_entries.h"

#include "base/mem.h"
#include "unit.h"

/* Each entry is a letter for its key, and a digit for its value. */
static struct map_entries entries_of(const char *text)
{
	struct map_entries entries = map_entries_for(BPF_MAP_TYPE_HASH, 1, 1);

	for (; *text; text += 2)
		map_entries_add(&entries, text, text + 1);
	return entries;
}

static void check_entries(const struct map_entries *entries, const char *expected)
{
	AUTO(map_entries_clear) struct map_entries wanted = entries_of(expected);

	assert_true(map_entries_have_same_keys(entries, &wanted));
	if (wanted.count)
		assert_memory_equal(entries->values, wanted.values, wanted.count);
}

static void check(const char *now, const char *saved, const char *deleted, const char *written)
{
	AUTO(map_entries_clear) struct map_entries a = entries_of(now);
	AUTO(map_entries_clear) struct map_entries b = entries_of(saved);
	AUTO(map_entries_clear) struct map_entries only_a = {};
	AUTO(map_entries_clear) struct map_entries only_b = {};

	map_entries_subtract(&a, &b, &only_a, &only_b);
	check_entries(&only_a, deleted);
	check_entries(&only_b, written);
}

TEST(only_what_changed_is_put_back)
{
	check("a1b2c3", "a1b2c3", "", "");
	check("x0a1b9c3y0", "a1b2c3", "x0y0", "b2");
	check("b2", "a1b2c3", "", "a1c3");
	check("a1", "", "a1", "");
}

TEST(an_entry_that_moved_is_deleted_and_written)
{
	check("b2a1c3", "a1b2c3", "b2", "b2");
}

RUN_TESTS(cmocka_unit_test(only_what_changed_is_put_back),
	  cmocka_unit_test(an_entry_that_moved_is_deleted_and_written))
