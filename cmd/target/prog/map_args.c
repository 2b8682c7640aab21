// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/map_args.h"

#include <fnmatch.h>

/* With the kernel's own scratch register, and whatever else four bits can name. */
#define REG_COUNT 16

struct state {
	bool reached;
	int maps[REG_COUNT];
};

struct search {
	const struct flow *flow;
	struct state *states; /* at the start of each block */
	VEC(__u32) work;
	struct map_args *args;
};

static void forget(struct state *state, int first, int last)
{
	for (int reg = first; reg <= last; reg++)
		state->maps[reg] = MAP_UNKNOWN;
}

/* A register keeps its map only if it has that one on every path. */
static void join(struct search *search, __u32 block, const struct state *from)
{
	struct state *into = &search->states[block];
	bool changed = !into->reached;

	if (changed)
		*into = *from;
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if (into->maps[reg] == from->maps[reg] || into->maps[reg] == MAP_UNKNOWN)
			continue;
		into->maps[reg] = MAP_UNKNOWN;
		changed = true;
	}
	if (changed)
		*vec_push(&search->work) = block;
}

static void enter_unknown(struct search *search, __u32 slot)
{
	struct state state = { .reached = true };

	forget(&state, 0, REG_COUNT - 1);
	join(search, search->flow->block_at[slot], &state);
}

static void step(struct search *search, __u32 at, struct state *state)
{
	const struct bpf_insn *insn = &search->flow->insns[at];
	int map = MAP_UNKNOWN;

	if (insn_calls_kernel(insn))
		search->args[at] = (struct map_args){ { state->maps[1], state->maps[2] } };
	else if (insn_names_func(insn) && insn_slots(insn) == 1)
		join(search, search->flow->block_at[insn_target(insn, at)], state);
	else if (insn_names_func(insn))
		enter_unknown(search, insn_target(insn, at));
	else if (insn_slots(insn) == 2 && insn->src_reg == BPF_PSEUDO_MAP_FD)
		map = insn->imm;
	else if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_X) && !insn->off)
		map = state->maps[insn->src_reg];
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if (insn_changed_regs(insn) >> reg & 1)
			state->maps[reg] = map;
	}
}

static void follow(struct search *search)
{
	const struct flow *flow = search->flow;

	while (search->work.count) {
		__u32 index = search->work.items[--search->work.count];
		const struct flow_block *block = &flow->blocks.items[index];
		struct state state = search->states[index];

		for (__u32 at = block->first; at < block->end; at += insn_slots(&flow->insns[at]))
			step(search, at, &state);
		for (__u32 i = 0; i < block->next_count; i++)
			join(search, block->next[i], &state);
	}
}

struct map_args *map_args_find(const struct flow *flow)
{
	AUTO_FREE struct state *states = xcalloc(flow->blocks.count, sizeof(*states));
	struct search search = { flow, states, .args = xcalloc(flow->slots, sizeof(*search.args)) };

	/* Besides the entry, the kernel may call a function that the program does not. */
	vec_for(func, &flow->funcs) {
		if (!states[flow->block_at[func->first]].reached)
			enter_unknown(&search, func->first);
		follow(&search);
	}
	vec_free(&search.work);
	return search.args;
}

/* A register may still hold a map that the helper does not take, so only these count. */
int map_args_choose(const struct map_args *args, const char *helper)
{
	static const char in_r2[] =
		"@(bpf_@(tail_call|get_stackid*|@(perf|xdp|skb)_event_output*|"
		"@(skb|xdp)_output|@(sk|msg)_redirect_@(map|hash)|sock_@(map|hash)_update|"
		"skb_under_cgroup|timer_init)|?(bpf_)sk_select_reuseport)";
	static const char in_r1[] =
		"@(*_@(lookup|lookup_percpu|update|delete|push|pop|peek)_elem*|*_map_redirect|"
		"sock_@(map|hash)_lookup|bpf_@(?(xdp_)redirect_map|*_storage_@(get|delete)*|"
		"ringbuf_@(output|reserve*|query)|user_ringbuf_drain|for_each_map_elem|"
		"get_local_storage|perf_event_read?(_value)|current_task_under_cgroup))";

	if (helper && !fnmatch(in_r2, helper, FNM_EXTMATCH))
		return args->maps[1];
	return helper && !fnmatch(in_r1, helper, FNM_EXTMATCH) ? args->maps[0] : MAP_NONE;
}

const char *helper_name(__u32 number)
{
#define HELPER_NAME(name) "bpf_" #name
	static const char *const names[] = { __BPF_FUNC_MAPPER(HELPER_NAME) };

	return number < ARRAY_SIZE(names) ? names[number] : NULL;
}
