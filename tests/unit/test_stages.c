// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "method/sample/run_share.h"
#include "target/prog/map_args.h"
#include "unit.h"

// clang-format off
#define LOAD_MAP(reg, id) { BPF_LD | BPF_DW, reg, BPF_PSEUDO_MAP_FD, 0, id }, { 0 }
#define MOVE(to, from) { BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0 }
#define SKIP_IF_R9(slots) { BPF_JMP | BPF_JNE, 9, 0, slots, 0 }
#define CALL { BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem }
#define CALL_FUNC(distance) { BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, distance }
#define EXIT { BPF_JMP | BPF_EXIT, 0, 0, 0, 0 }
// clang-format on

/* The map of the call that the instructions end in. */
static int last_map(const char *helper, const struct bpf_insn *insns, __u32 slots)
{
	AUTO(flow_clear) struct flow flow = {};
	AUTO_FREE struct map_args *args = NULL;

	assert_true(flow_read(insns, slots, &flow));
	args = map_args_find(&flow);
	return map_args_choose(&args[slots - 2], helper);
}

#define MAP_OF(helper, ...)                                                  \
	({                                                                   \
		const struct bpf_insn insns[] = { __VA_ARGS__, CALL, EXIT }; \
		last_map(helper, insns, ARRAY_SIZE(insns));                  \
	})
#define LOOKED_UP(...) MAP_OF(helper_name(BPF_FUNC_map_lookup_elem), __VA_ARGS__)

TEST(a_map_is_followed_through_registers_and_into_a_subprogram)
{
	assert_int_equal(LOOKED_UP(LOAD_MAP(6, 7), CALL, MOVE(1, 6)), 7);
	assert_int_equal(LOOKED_UP(LOAD_MAP(1, 7), SKIP_IF_R9(2), LOAD_MAP(1, 7)), 7);
	assert_int_equal(LOOKED_UP(LOAD_MAP(2, 7), CALL_FUNC(1), EXIT, MOVE(1, 2)), 7);
}

TEST(a_map_that_may_be_another_is_unknown)
{
	assert_int_equal(LOOKED_UP(LOAD_MAP(1, 7), SKIP_IF_R9(2), LOAD_MAP(1, 8)), MAP_UNKNOWN);
	assert_int_equal(LOOKED_UP(LOAD_MAP(1, 7), CALL, MOVE(1, 0)), MAP_UNKNOWN);
	assert_int_equal(
		LOOKED_UP(LOAD_MAP(1, 7), CALL_FUNC(4), LOAD_MAP(1, 8), CALL_FUNC(1), EXIT),
		MAP_UNKNOWN);
}

TEST(the_helper_decides_which_register_counts)
{
	assert_int_equal(MAP_OF("bpf_xdp_redirect_map", LOAD_MAP(1, 7), LOAD_MAP(2, 8)), 7);
	assert_int_equal(MAP_OF("bpf_sk_redirect_map", LOAD_MAP(1, 7), LOAD_MAP(2, 8)), 8);
	assert_int_equal(MAP_OF("bpf_perf_event_output_tp", LOAD_MAP(1, 7), LOAD_MAP(2, 8)), 8);
	assert_int_equal(MAP_OF("bpf_ktime_get_ns", LOAD_MAP(1, 7), LOAD_MAP(2, 8)), MAP_NONE);
}

TEST(runs_follow_a_share_that_changes_and_their_interval_shows_it)
{
	struct run_share steady = {};
	struct run_share ending = {};

	for (__u64 turn = 1; turn <= 10; turn++) {
		run_share_add_turn(&steady, 500, 1000, turn * 100000);
		run_share_add_turn(&ending, turn <= 5 ? 500 : 0, 1000, turn * 100000);
	}
	run_share_extend(&steady, 1100000);
	run_share_extend(&ending, 1100000);
	assert_int_equal(lround(steady.runs), 550000);
	/* The stage stopped somewhere between two turns, and the middle is taken. */
	assert_int_equal(lround(ending.runs), 275000);
	assert_true(sqrt(steady.variance) < 10000 && sqrt(ending.variance) > 25000);
}

RUN_TESTS(cmocka_unit_test(a_map_is_followed_through_registers_and_into_a_subprogram),
	  cmocka_unit_test(a_map_that_may_be_another_is_unknown),
	  cmocka_unit_test(the_helper_decides_which_register_counts),
	  cmocka_unit_test(runs_follow_a_share_that_changes_and_their_interval_shows_it))
