// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The arithmetic of exact counts, and the matching of lines between two builds. */
#include "bench/count/rewrite.h"
#include "diff/line_pairs.h"
#include "random.h"
#include "unit.h"

TEST(a_cell_gives_back_how_often_its_address_was_added)
{
	__u64 seed = 1;

	for (int i = 0; i < 10000; i++) {
		__u64 address = 0xffff800000000000ULL | (random_next(&seed) | 1) << (3 + i % 20);
		__u64 runs = random_bits(&seed, 40);

		assert_int_equal(cell_runs(address, address * runs), runs);
	}
}

#define MAX_LINES 16

/* Each letter is the text of a line of one function. */
static size_t make_lines(const char *letters, char (*texts)[2], struct source_line *lines)
{
	size_t count = strlen(letters);

	for (size_t i = 0; i < count; i++) {
		texts[i][0] = letters[i];
		lines[i] =
			(struct source_line){ .function = "f", .text = texts[i], .number = i + 1 };
	}
	return count;
}

/* `expected` has the new index of each old line, or '-'. */
static void check_pairs(const char *before, const char *after, const char *expected)
{
	struct source_line old[MAX_LINES], new[MAX_LINES];
	char old_texts[MAX_LINES][2] = {}, new_texts[MAX_LINES][2] = {};
	AUTO(line_pairs_clear) struct line_pairs pairs = {};
	char found[MAX_LINES] = "";

	line_pairs_add(&pairs, old, make_lines(before, old_texts, old), new,
		       make_lines(after, new_texts, new));
	for (size_t i = 0; before[i]; i++) {
		const struct source_line *line = line_pairs_follow(&pairs, &old[i]);

		found[i] = (char)(line != &old[i] ? '0' + (line - new) : '-');
	}
	assert_string_equal(found, expected);
}

TEST(lines_that_moved_keep_their_partners)
{
	check_pairs("abc", "xaybzc", "135");
	check_pairs("abc", "cab", "120");
	check_pairs("abc", "ac", "0-1");
	check_pairs("abc", "", "---");
}

TEST(equal_lines_go_by_their_neighbours)
{
	check_pairs("arbr", "arxrbr", "0145");
	check_pairs("arbr", "axrbryr", "0234");
	check_pairs("arbrcr", "arcr", "01--23");
}

TEST(an_edited_line_is_paired_with_what_stands_in_its_place)
{
	check_pairs("abc", "axc", "012");
	check_pairs("abc", "xyz", "012");
	check_pairs("a", "x", "0");
}

RUN_TESTS(cmocka_unit_test(a_cell_gives_back_how_often_its_address_was_added),
	  cmocka_unit_test(lines_that_moved_keep_their_partners),
	  cmocka_unit_test(equal_lines_go_by_their_neighbours),
	  cmocka_unit_test(an_edited_line_is_paired_with_what_stands_in_its_place))
