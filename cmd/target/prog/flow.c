// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/flow.h"

/* Newer than the oldest headers. */
#define OP_MAY_GOTO 0xe0
#define ATOMIC_LOAD_ACQUIRE 0x100

#define REG(n) (1U << (n))
#define REGS_ARGS (REG(6) - REG(1))

enum start {
	STARTS_BLOCK = 1,
	STARTS_FUNC = 2,
	IS_REACHED = 4, /* from another instruction of its function */
};

static bool is_call(const struct bpf_insn *insn)
{
	return insn->code == (BPF_JMP | BPF_CALL);
}

static bool is_exit(const struct bpf_insn *insn)
{
	return insn->code == (BPF_JMP | BPF_EXIT);
}

/* The packet loads of classic BPF, which end the run if the packet is too short. */
static bool is_classic_load(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_LD && insn_slots(insn) == 1;
}

bool insn_calls_kernel(const struct bpf_insn *insn)
{
	return is_call(insn) && insn->src_reg != BPF_PSEUDO_CALL;
}

bool insn_names_func(const struct bpf_insn *insn)
{
	if (insn_slots(insn) == 2)
		return insn->src_reg == BPF_PSEUDO_FUNC;
	return is_call(insn) && insn->src_reg == BPF_PSEUDO_CALL;
}

bool insn_is_jump(const struct bpf_insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       !is_call(insn) && !is_exit(insn);
}

__s64 insn_target(const struct bpf_insn *insn, __u32 at)
{
	bool in_imm = insn_names_func(insn) || insn->code == (BPF_JMP32 | BPF_JA);

	return (__s64)at + 1 + (in_imm ? insn->imm : insn->off);
}

static bool falls_through(const struct bpf_insn *insn)
{
	return !is_exit(insn) && !(insn_is_jump(insn) && BPF_OP(insn->code) == BPF_JA);
}

/* A function of the kernel or of the program may throw an exception. */
static bool may_leave(const struct bpf_insn *insn)
{
	return is_classic_load(insn) ||
	       (is_call(insn) && (insn->src_reg || insn->imm == BPF_FUNC_tail_call));
}

struct effect {
	unsigned int reads;
	unsigned int writes;
	unsigned int spoils; /* these hold nothing afterwards */
};

static struct effect atomic_effect(const struct bpf_insn *insn)
{
	unsigned int both = REG(insn->dst_reg) | REG(insn->src_reg);

	if (insn->imm == ATOMIC_LOAD_ACQUIRE)
		return (struct effect){ .reads = REG(insn->src_reg), .writes = REG(insn->dst_reg) };
	return (struct effect){ .reads = both | (insn->imm == BPF_CMPXCHG ? REG(0) : 0) };
}

/* How many arguments a call takes is not known here, so it counts as reading all five. */
static struct effect effect_of(const struct bpf_insn *insn)
{
	unsigned int dst = REG(insn->dst_reg);
	unsigned int src = REG(insn->src_reg);
	unsigned int operand = BPF_SRC(insn->code) == BPF_X ? src : 0;
	unsigned int op = BPF_OP(insn->code);

	if (is_call(insn))
		return (struct effect){ REGS_ARGS, REG(0), REGS_ARGS };
	if (is_classic_load(insn))
		return (struct effect){ REG(6) | src, REG(0), REGS_ARGS };
	if (is_exit(insn))
		return (struct effect){ .reads = REG(0) };
	switch (BPF_CLASS(insn->code)) {
	case BPF_LD:
		return (struct effect){ .writes = dst };
	case BPF_LDX:
		return (struct effect){ .reads = src, .writes = dst };
	case BPF_ST:
		return (struct effect){ .reads = dst };
	case BPF_STX:
		if (BPF_MODE(insn->code) == BPF_ATOMIC)
			return atomic_effect(insn);
		return (struct effect){ .reads = dst | src };
	case BPF_ALU:
	case BPF_ALU64:
		return (struct effect){ .reads = operand | (op == BPF_MOV ? 0 : dst),
					.writes = dst };
	default:
		return (struct effect){ .reads = op == BPF_JA || op == OP_MAY_GOTO
							 ? 0
							 : dst | operand };
	}
}

unsigned int insn_changed_regs(const struct bpf_insn *insn)
{
	struct effect effect = effect_of(insn);

	return effect.writes | effect.spoils;
}

static bool mark_starts(const struct flow *flow, unsigned char *starts)
{
	starts[0] = STARTS_FUNC;
	for (__u32 at = 0, next; at < flow->slots; at = next) {
		const struct bpf_insn *insn = &flow->insns[at];
		bool jumps = insn_is_jump(insn);
		__s64 target = insn_target(insn, at);

		next = at + insn_slots(insn);
		if (next > flow->slots || (next == flow->slots && falls_through(insn)))
			return false;
		starts[next] |= (falls_through(insn) ? IS_REACHED : 0) |
				(jumps || is_exit(insn) || may_leave(insn) ? STARTS_BLOCK : 0);
		if (!jumps && !insn_names_func(insn))
			continue;
		/* The second is a jump through a table. */
		if (target < 0 || target >= flow->slots || insn->code == (BPF_JMP | BPF_JA | BPF_X))
			return false;
		starts[target] |= jumps ? STARTS_BLOCK | IS_REACHED : STARTS_FUNC;
	}
	return true;
}

/* A function that nothing calls, as the handler of exceptions is, begins where no path leads. */
static void cut_blocks(struct flow *flow, const unsigned char *starts)
{
	for (__u32 at = 0; at < flow->slots; at += insn_slots(&flow->insns[at])) {
		const struct bpf_insn *insn = &flow->insns[at];
		bool new_func = starts[at] & STARTS_FUNC || !(starts[at] & IS_REACHED);
		struct flow_block *block;

		if (new_func)
			vec_push(&flow->funcs)->first = at;
		if (new_func || starts[at] & STARTS_BLOCK)
			*vec_push(&flow->blocks) =
				(struct flow_block){ .first = at, .func = flow->funcs.count - 1 };
		block = &flow->blocks.items[flow->blocks.count - 1];
		block->end = flow->funcs.items[block->func].end = at + insn_slots(insn);
		block->instructions++;
		block->helper_calls += insn_calls_kernel(insn);
		flow->block_at[at] = flow->block_at[block->end - 1] = flow->blocks.count - 1;
	}
}

static void add_edge(struct flow *flow, __u32 from, __s64 slot)
{
	struct flow_block *block = &flow->blocks.items[from];
	__u32 to = flow->block_at[slot];

	*vec_push(&flow->blocks.items[to].edges_in) = flow_edge(from, block->next_count);
	block->next[block->next_count++] = to;
}

static void link_blocks(struct flow *flow)
{
	for (__u32 i = 0; i < flow->blocks.count; i++) {
		struct flow_block *block = &flow->blocks.items[i];
		/* The second slot of a 64-bit load has the code 0, and is none of these. */
		const struct bpf_insn *last = &flow->insns[block->end - 1];

		block->may_leave = last->code && may_leave(last);
		if (falls_through(last))
			add_edge(flow, i, block->end);
		if (insn_is_jump(last))
			add_edge(flow, i, insn_target(last, block->end - 1));
	}
}

/* The blocks whose registers are to be worked out again. */
struct worklist {
	__u32 *items;
	size_t count;
	size_t room;
};

static void spread_set_regs(struct flow *flow, const struct flow_block *block,
			    struct worklist *work)
{
	unsigned int maybe = flow->regs[block->first].maybe_set;
	unsigned int surely = flow->regs[block->first].surely_set;

	for (__u32 at = block->first; at < block->end; at += insn_slots(&flow->insns[at])) {
		struct effect effect = effect_of(&flow->insns[at]);

		flow->regs[at].maybe_set = maybe;
		flow->regs[at].surely_set = surely;
		maybe = (maybe & ~effect.spoils) | effect.writes;
		surely = (surely & ~effect.spoils) | effect.writes;
	}
	for (__u32 i = 0; i < block->next_count; i++) {
		struct flow_regs *next = &flow->regs[flow->blocks.items[block->next[i]].first];

		if (maybe & ~next->maybe_set || next->surely_set & ~surely)
			*vec_push(work) = block->next[i];
		next->maybe_set |= maybe;
		next->surely_set &= surely;
	}
}

static void spread_live_regs(struct flow *flow, const struct flow_block *block,
			     struct worklist *work)
{
	unsigned int before = flow->regs[block->first].live;
	unsigned int live = 0;

	for (__u32 i = 0; i < block->next_count; i++)
		live |= flow->regs[flow->blocks.items[block->next[i]].first].live;
	for (__u32 at = block->end; at-- > block->first;) {
		struct effect effect = effect_of(&flow->insns[at]);

		if (!flow->insns[at].code)
			continue;
		live = (live & ~(effect.writes | effect.spoils)) | effect.reads;
		flow->regs[at].live = live;
	}
	if (live == before)
		return;
	vec_for(edge, &block->edges_in)
		*vec_push(work) = *edge / 2;
}

static void find_regs(struct flow *flow)
{
	struct worklist work = {};

	vec_for(block, &flow->blocks)
		flow->regs[block->first].surely_set = 0xffff;
	for (__u32 i = 0; i < flow->funcs.count; i++) {
		__u32 first = flow->funcs.items[i].first;

		flow->regs[first] = (struct flow_regs){ .maybe_set = i ? REGS_ARGS : REG(1) };
		*vec_push(&work) = flow->block_at[first];
	}
	while (work.count)
		spread_set_regs(flow, &flow->blocks.items[work.items[--work.count]], &work);
	for (__u32 i = 0; i < flow->blocks.count; i++)
		*vec_push(&work) = i;
	while (work.count)
		spread_live_regs(flow, &flow->blocks.items[work.items[--work.count]], &work);
	vec_free(&work);
}

bool flow_read(const struct bpf_insn *insns, __u32 slots, struct flow *flow)
{
	AUTO_FREE unsigned char *starts = xcalloc(slots + 1, 1);

	*flow = (struct flow){ .insns = insns, .slots = slots };
	if (!slots || !mark_starts(flow, starts))
		return false;
	flow->block_at = xcalloc(slots, sizeof(*flow->block_at));
	flow->regs = xcalloc(slots, sizeof(*flow->regs));
	cut_blocks(flow, starts);
	link_blocks(flow);
	find_regs(flow);
	return true;
}

void flow_clear(struct flow *flow)
{
	vec_for(block, &flow->blocks)
		vec_free(&block->edges_in);
	vec_free(&flow->blocks);
	vec_free(&flow->funcs);
	free(flow->block_at);
	free(flow->regs);
	*flow = (struct flow){};
}
