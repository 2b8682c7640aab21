// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <asm/ptrace.h>

#include "target/code/arg_places.h"
#include "unit.h"

#define PROBE 4096
#define AT(name) offsetof(struct pt_regs, name)

static struct arg_place place_of(const char *operands, __u32 number)
{
	struct arg_specs specs = { .items = { { .number = number } }, .count = 1 };
	struct arg_places places = {};

	arg_places_of_usdt(operands, PROBE, &specs, &places);
	return places.args[0];
}

static void check(struct arg_place place, enum arg_source source, int size, __s64 offset)
{
	assert_int_equal(place.source, source);
	assert_int_equal(place.is_signed ? -place.size : place.size, size);
	assert_int_equal(place.offset, offset);
}

#ifdef __x86_64__
TEST(operands_as_the_assembler_writes_them)
{
	const char *text = "8@%rdi -4@%r12d -2@-16(%rbp) 1@8(%rax,%rdx,4) -4@$-7 8@total(%rip)";

	assert_int_equal(usdt_count_operands(text), 6);
	check(place_of(text, 1), ARG_IN_REGISTER, 8, 0);
	assert_int_equal(place_of(text, 1).reg, AT(rdi));
	check(place_of(text, 2), ARG_IN_REGISTER, -4, 0);
	assert_int_equal(place_of(text, 2).reg, AT(r12));
	check(place_of(text, 3), ARG_IN_MEMORY, -2, -16);
	assert_int_equal(place_of(text, 3).reg, AT(rbp));
	check(place_of(text, 4), ARG_IN_MEMORY, 1, 8);
	assert_int_equal(place_of(text, 4).second_reg, AT(rdx));
	assert_int_equal(place_of(text, 4).scale, 4);
	check(place_of(text, 5), ARG_CONSTANT, -4, -7);
	assert_int_equal(place_of(text, 6).source, ARG_NOWHERE);
	assert_int_equal(place_of(text, 7).source, ARG_NOWHERE);

	text = "8@8+5000(%rip) 8@5000-8(,%rsi,8) 8@5000+4(%rax) 8@5000";
	check(place_of(text, 1), ARG_IN_MEMORY, 8, 5008 - PROBE);
	assert_int_equal(place_of(text, 1).reg, AT(rip));
	check(place_of(text, 2), ARG_IN_MEMORY, 8, 4992 - PROBE);
	assert_int_equal(place_of(text, 2).second_reg, AT(rsi));
	check(place_of(text, 3), ARG_IN_MEMORY, 8, 5004);
	check(place_of(text, 4), ARG_IN_MEMORY, 8, 5000 - PROBE);
}
#else
TEST(operands_as_the_assembler_writes_them)
{
	const char *text = "8@x3 -2@[sp, 16] 1@[x0, x1, lsl 2] -4@-7";

	assert_int_equal(usdt_count_operands(text), 4);
	check(place_of(text, 1), ARG_IN_REGISTER, 8, 0);
	assert_int_equal(place_of(text, 1).reg, 3 * sizeof(__u64));
	check(place_of(text, 2), ARG_IN_MEMORY, -2, 16);
	check(place_of(text, 3), ARG_IN_MEMORY, 1, 0);
	assert_int_equal(place_of(text, 3).scale, 4);
	check(place_of(text, 4), ARG_CONSTANT, -4, -7);
	assert_int_equal(place_of(text, 5).source, ARG_NOWHERE);
	check(place_of("8@[x0, #:lo12:4100+8]", 1), ARG_IN_MEMORY, 8, 12);
}
#endif

TEST(what_is_not_understood_is_nowhere)
{
	static const char *const operands[] = {
		"",	   "8@",      "3@%rdi",	  "16@%rdi",	       "8f@%xmm0",
		"8@%xmm0", "8@(%rax", "8@[sp, 4", "8@%rdi+1",	       "8@(%rax,%rdx,9)",
		"@%rdi",   "1@%ah",   "8@%fs:16", "8@[x0, x1, lsl 9]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(operands); i++)
		assert_int_equal(place_of(operands[i], 1).source, ARG_NOWHERE);
}

RUN_TESTS(cmocka_unit_test(operands_as_the_assembler_writes_them),
	  cmocka_unit_test(what_is_not_understood_is_nowhere))
