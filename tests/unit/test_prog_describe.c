// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "unit.h"

#include "target/prog/describe.h"

#define HELPER(number)                                      \
	{                                                   \
		.code = BPF_JMP | BPF_CALL, .imm = (number) \
	}
#define TAIL_CALL HELPER(BPF_FUNC_tail_call)
#define HIDDEN HELPER(0)
#define SUBPROG                                                                                   \
	{                                                                                         \
		.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = BPF_FUNC_tail_call \
	}
#define OTHER HELPER(-73104)

enum {
	FUNCS = 4
};

/* Each function is one instruction. Bit i of the result: function i makes tail calls. */
static unsigned int marked(const struct bpf_insn *insns, bool has_array)
{
	struct prog_func funcs[FUNCS] = {};
	struct prog prog = { .funcs = { .items = funcs, .count = FUNCS } };
	unsigned int bits = 0;

	for (__u32 i = 0; i < FUNCS; i++)
		funcs[i].first_insn = i;
	prog_mark_tail_calls(&prog, insns, insns ? FUNCS : 0, has_array);
	for (__u32 i = 0; i < FUNCS; i++)
		bits |= funcs[i].makes_tail_calls << i;
	return bits;
}

TEST(a_tail_call_in_the_entry_spares_the_subprograms)
{
	assert_int_equal(marked((struct bpf_insn[]){ TAIL_CALL, SUBPROG, OTHER, OTHER }, true),
			 0x1);
}

TEST(a_tail_call_in_a_subprogram_marks_every_caller)
{
	assert_int_equal(marked((struct bpf_insn[]){ SUBPROG, SUBPROG, OTHER, TAIL_CALL }, false),
			 0xb);
}

TEST(a_hidden_helper_counts_only_beside_a_program_array)
{
	const struct bpf_insn insns[] = { SUBPROG, HIDDEN, {}, {} };

	assert_int_equal(marked(insns, true), 0x3);
	assert_int_equal(marked(insns, false), 0);
}

TEST(hidden_code_rules_nothing_out)
{
	assert_int_equal(marked(NULL, true), 0xf);
	assert_int_equal(marked(NULL, false), 0);
}

TEST(ids_are_sorted_once_each)
{
	static const __u32 given[] = { 9, 4000000000, 2, 9, 2 };
	AUTO(prog_ids_clear) struct prog_ids ids = {};

	assert_false(prog_ids_have(&ids, 2));
	for (size_t i = 0; i < ARRAY_SIZE(given); i++)
		*vec_push(&ids) = given[i];
	prog_ids_sort(&ids);
	assert_int_equal(ids.count, 3);
	assert_true(prog_ids_have(&ids, 2) && prog_ids_have(&ids, 4000000000));
	assert_false(prog_ids_have(&ids, 3));
}

RUN_TESTS(cmocka_unit_test(a_tail_call_in_the_entry_spares_the_subprograms),
	  cmocka_unit_test(a_tail_call_in_a_subprogram_marks_every_caller),
	  cmocka_unit_test(a_hidden_helper_counts_only_beside_a_program_array),
	  cmocka_unit_test(hidden_code_rules_nothing_out),
	  cmocka_unit_test(ids_are_sorted_once_each))
