// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/count/rewrite.h"

#include <stdint.h>

/* With a counter that spills and a long jump, one slot becomes at most this many. */
#define MAX_GROWTH 8

#define INSN(op, dst, src, offset, value)     \
	((struct bpf_insn){ .code = (op),     \
			    .dst_reg = (dst), \
			    .src_reg = (src), \
			    .off = (offset),  \
			    .imm = (value) })

/* An instruction in the copy that refers to a slot of the original. */
struct reference {
	__u32 at;
	__u32 target;
};

struct rewriter {
	struct rewritten *out;
	int map_fd;
	bool long_jumps;
	VEC(struct reference) references;
};

static void emit(struct rewriter *self, struct bpf_insn insn)
{
	*vec_push(&self->out->insns) = insn;
}

static void emit_cell_address(struct rewriter *self, __u8 reg, size_t cell)
{
	emit(self, INSN(BPF_LD | BPF_IMM | BPF_DW, reg, BPF_PSEUDO_MAP_VALUE, 0, self->map_fd));
	emit(self, INSN(0, 0, 0, 0, (__s32)(cell * sizeof(__u64))));
}

static void emit_counter(struct rewriter *self, const struct block_counter *counter, size_t cell)
{
	__u8 reg = counter->reg;

	if (counter->spill)
		emit(self, INSN(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, reg, counter->spill, 0));
	emit_cell_address(self, reg, cell);
	emit(self, INSN(BPF_STX | BPF_ATOMIC | BPF_DW, reg, reg, 0, BPF_ADD));
	if (counter->spill)
		emit(self, INSN(BPF_LDX | BPF_MEM | BPF_DW, reg, BPF_REG_10, counter->spill, 0));
}

static void emit_original(struct rewriter *self, const struct bpf_insn *insns, __u32 at)
{
	struct bpf_insn insn = insns[at];
	bool jumps = insn_is_jump(&insn);

	if (jumps && self->long_jumps && abs(insn.off) >= INT16_MAX / MAX_GROWTH) {
		/* A long jump has no condition, so a short one leads to it. */
		if (BPF_OP(insn.code) != BPF_JA) {
			insn.off = 1;
			emit(self, insn);
			emit(self, INSN(BPF_JMP | BPF_JA, 0, 0, 1, 0));
		}
		insn = INSN(BPF_JMP32 | BPF_JA, 0, 0, 0, 0);
	}
	if (jumps || insn_names_func(&insn))
		*vec_push(&self->references) =
			(struct reference){ self->out->insns.count, insn_target(&insns[at], at) };
	emit(self, insn);
	if (insn_slots(&insn) == 2)
		emit(self, insns[at + 1]);
}

static bool fix_references(const struct rewriter *self)
{
	vec_for(reference, &self->references) {
		struct bpf_insn *insn = &self->out->insns.items[reference->at];
		__s32 distance =
			(__s32)(self->out->moved_to[reference->target] - reference->at - 1);

		if (insn_names_func(insn) || insn->code == (BPF_JMP32 | BPF_JA))
			insn->imm = distance;
		else if (distance < INT16_MIN || distance > INT16_MAX)
			return false;
		else
			insn->off = (__s16)distance;
	}
	return true;
}

bool rewrite_program(const struct flow *flow, const struct placement *placement,
		     const struct bpf_insn *insns, struct rewrite_part part, int map_fd,
		     struct rewritten *out)
{
	struct rewriter self = { .out = out, .map_fd = map_fd, .long_jumps = part.long_jumps };
	size_t next = part.index;
	bool reaches;

	*out = (struct rewritten){ .moved_to = xcalloc(flow->slots, sizeof(*out->moved_to)) };
	emit_cell_address(&self, BPF_REG_0, 0);
	emit(&self, INSN(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_0, 0, 0));
	if (!part.index)
		emit_counter(&self, &(struct block_counter){ .reg = BPF_REG_0 },
			     placement->counters.count + 1);
	for (__u32 at = 0; at < flow->slots; at += insn_slots(&insns[at])) {
		out->moved_to[at] = out->insns.count;
		if (next < placement->counters.count && placement->counters.items[next].at == at) {
			emit_counter(&self, &placement->counters.items[next], next + 1);
			next += part.count;
		}
		emit_original(&self, insns, at);
	}
	reaches = fix_references(&self);
	vec_free(&self.references);
	return reaches;
}

void rewritten_clear(struct rewritten *rewritten)
{
	vec_free(&rewritten->insns);
	free(take_ptr(rewritten->moved_to));
}

/* An odd number has an inverse modulo 2^64. Each of Newton's steps doubles its correct bits. */
__u64 cell_runs(__u64 address, __u64 sum)
{
	int zeros = __builtin_ctzll(address);
	__u64 odd = address >> zeros;
	__u64 inverse = odd;

	for (int bits = 3; bits < 64; bits *= 2)
		inverse *= 2 - odd * inverse;
	return (sum >> zeros) * inverse & ~0ULL >> zeros;
}
