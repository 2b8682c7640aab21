// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/count/placement.h"

#include <sys/param.h>

#define STACK_BYTES 512
#define SLOT_BYTES 8

/* A block's count equals the sum of some edges'. Term 0 is the block, and the edges follow. */
struct balance {
	__u32 block;
	bool incoming;
};

struct solver {
	const struct flow *flow;
	struct placement *placement;
	bool *known; /* by count */
	__u32 (*unknowns)[2]; /* by block and by `incoming`: the terms that are not yet known */
	VEC(struct balance) ready; /* those with one left */
};

/* 0 where the balance does not hold. */
static __u32 term_count(const struct flow *flow, struct balance balance)
{
	const struct flow_block *block = &flow->blocks.items[balance.block];

	if (balance.incoming)
		return block->first == flow->funcs.items[block->func].first
			       ? 0
			       : 1 + block->edges_in.count;
	return block->may_leave || !block->next_count ? 0 : 1 + block->next_count;
}

static __u32 term(const struct flow *flow, struct balance balance, __u32 i)
{
	const struct flow_block *block = &flow->blocks.items[balance.block];

	if (!i)
		return balance.block;
	return flow->blocks.count +
	       (balance.incoming ? block->edges_in.items[i - 1] : flow_edge(balance.block, i - 1));
}

static void reduce(struct solver *solver, struct balance balance)
{
	__u32 *left = &solver->unknowns[balance.block][balance.incoming];

	if (*left && --*left == 1)
		*vec_push(&solver->ready) = balance;
}

/* Each count is a term of two balances. */
static void learn(struct solver *solver, __u32 count)
{
	const struct flow *flow = solver->flow;
	__u32 from = count;
	__u32 to = count;

	if (count >= flow->blocks.count) {
		__u32 edge = count - flow->blocks.count;

		from = edge / 2;
		to = flow->blocks.items[from].next[edge % 2];
	}
	solver->known[count] = true;
	reduce(solver, (struct balance){ from, false });
	reduce(solver, (struct balance){ to, true });
}

static void derive_all(struct solver *solver)
{
	while (solver->ready.count) {
		struct balance balance = solver->ready.items[--solver->ready.count];

		for (__u32 i = 0; i < term_count(solver->flow, balance); i++) {
			__u32 count = term(solver->flow, balance, i);

			if (solver->known[count])
				continue;
			*vec_push(&solver->placement->derivations) =
				(struct derivation){ balance.block, balance.incoming, count };
			learn(solver, count);
		}
	}
}

static void add_counter(struct solver *solver, struct block_counter counter)
{
	*vec_push(&solver->placement->counters) = counter;
	learn(solver, counter.block);
}

static void use_free_reg(struct solver *solver, __u32 index)
{
	const struct flow *flow = solver->flow;
	const struct flow_block *block = &flow->blocks.items[index];

	for (__u32 at = block->first; at < block->end; at += insn_slots(&flow->insns[at])) {
		unsigned int regs = flow_free_regs(flow, at);

		if (regs) {
			add_counter(solver,
				    (struct block_counter){ index, at, __builtin_ctz(regs), 0 });
			return;
		}
	}
}

/*
 * The offset of 8 bytes of stack that the function leaves alone, or 0. One that never takes the
 * stack's address shows all its accesses, so a gap between them will do.
 */
static __s16 find_spill(const struct flow *flow, const struct flow_func *func, __u32 stack_bytes)
{
	bool used[STACK_BYTES / SLOT_BYTES + 1] = {}; /* [N] is at -8 * N */
	__u32 slot = 1;

	for (const struct bpf_insn *insn = flow->insns + func->first;
	     insn < flow->insns + func->end; insn++) {
		bool loads = BPF_CLASS(insn->code) == BPF_LDX;
		bool accesses = (loads ? insn->src_reg : insn->dst_reg) == BPF_REG_10;

		if (!loads && insn->src_reg == BPF_REG_10)
			slot = howmany(stack_bytes, SLOT_BYTES) + 1;
		if (accesses && insn->off < 0 && insn->off >= -STACK_BYTES)
			used[howmany(-insn->off, SLOT_BYTES)] = true;
	}
	while (slot < ARRAY_SIZE(used) && used[slot])
		slot++;
	return (__s16)(slot < ARRAY_SIZE(used) ? -SLOT_BYTES * (int)slot : 0);
}

/* The verifier refuses to save a register that some path has not set. */
static void use_stack(struct solver *solver, __u32 index, __s16 spill)
{
	__u32 at = solver->flow->blocks.items[index].first;
	unsigned int regs = solver->flow->regs[at].surely_set & REGS_WRITABLE;

	if (!spill || !regs)
		return;
	add_counter(solver, (struct block_counter){ index, at, __builtin_ctz(regs), spill });
	derive_all(solver);
}

static int compare_counters(const void *a, const void *b)
{
	return COMPARE(((const struct block_counter *)a)->at,
		       ((const struct block_counter *)b)->at);
}

__s64 placement_find(const struct flow *flow, const __u32 *stack_bytes, struct placement *placement)
{
	AUTO_FREE bool *known = xcalloc(placement_count_size(flow), sizeof(*known));
	AUTO_FREE __u32(*unknowns)[2] = xcalloc(flow->blocks.count, sizeof(*unknowns));
	AUTO_FREE __s16 *spills = xcalloc(flow->funcs.count, sizeof(*spills));
	struct solver solver = { flow, placement, known, unknowns, {} };
	__u32 blocks = flow->blocks.count;

	for (__u32 i = 0; i < flow->funcs.count; i++)
		spills[i] = find_spill(flow, &flow->funcs.items[i], stack_bytes[i]);
	for (__u32 i = 0; i < 2 * blocks; i++)
		unknowns[i / 2][i % 2] = term_count(flow, (struct balance){ i / 2, i % 2 });
	for (__u32 i = 0; i < blocks; i++)
		use_free_reg(&solver, i);
	if (placement->counters.count < blocks)
		derive_all(&solver);
	for (__u32 i = 0; i < blocks; i++) {
		if (!known[i])
			use_stack(&solver, i, spills[flow->blocks.items[i].func]);
	}
	vec_free(&solver.ready);
	vec_sort(&placement->counters, compare_counters);
	for (__u32 i = 0; i < blocks; i++) {
		if (!known[i])
			return flow->blocks.items[i].first;
	}
	return -1;
}

void placement_derive(const struct placement *placement, const struct flow *flow, __u64 *counts)
{
	vec_for(step, &placement->derivations) {
		struct balance balance = { step->block, step->incoming };
		__u64 edges = 0;

		counts[step->unknown] = 0;
		for (__u32 i = 1; i < term_count(flow, balance); i++)
			edges += counts[term(flow, balance, i)];
		counts[step->unknown] =
			step->unknown == step->block ? edges : counts[step->block] - edges;
	}
}

void placement_clear(struct placement *placement)
{
	vec_free(&placement->counters);
	vec_free(&placement->derivations);
}
