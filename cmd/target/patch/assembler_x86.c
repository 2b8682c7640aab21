// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/assembler.h"

#define RETURN_ADDRESS 8

#define PUT(out, ...) assembly_put(out, (__u8[]){ __VA_ARGS__ }, sizeof((__u8[]){ __VA_ARGS__ }))

/* `after` bytes of the instruction follow the displacement. */
static void put_displacement(struct assembly *out, __u64 to, size_t after)
{
	__u32 field =
		assembly_field(out, (__s64)(to - assembly_here(out) - sizeof(field) - after), 32);

	assembly_put(out, &field, sizeof(field));
}

static void jump(struct assembly *out, __u64 to)
{
	PUT(out, 0xe9);
	put_displacement(out, to, 0);
}

void x86_short_jump(struct assembly *out, __u64 to)
{
	PUT(out, 0xeb, to - assembly_here(out) - X86_SHORT_JUMP_BYTES);
}

static void enter(struct assembly *out, const struct insn *first, __u64 to)
{
	/* A prefix that means nothing here fills the sixth byte, as linkers do it. */
	if (first->flow == FLOW_CALL && first->length > X86_JUMP_BYTES)
		PUT(out, 0x67);
	PUT(out, first->flow == FLOW_CALL ? 0xe8 : 0xe9);
	put_displacement(out, to, 0);
}

/* Unlike sub, lea leaves the flags alone. */
static void lower_stack(struct assembly *out, unsigned int bytes)
{
	PUT(out, 0x48, 0x8d, 0x64, 0x24, -bytes);
}

/* What was pushed since the point lies in its red zone, which neither stubs nor signals touch. */
static void call_stub(struct assembly *out, const struct insn *before, unsigned int pushed,
		      __u32 cookie, __u64 stub)
{
	if (before->flow == FLOW_CALL)
		pushed += RETURN_ADDRESS;
	lower_stack(out, X86_RED_ZONE - pushed);
	PUT(out, 0x68);
	assembly_put(out, &cookie, sizeof(cookie));
	PUT(out, 0xe8);
	put_displacement(out, stub, 0);
	if (pushed)
		lower_stack(out, pushed);
}

static void branch(struct assembly *out, const struct moved_insn *moved, bool opposite, __u64 to)
{
	PUT(out, 0x0f, 0x80 | ((moved->bytes[moved->insn.operands_at - 1] & 15) ^ opposite));
	put_displacement(out, to, 0);
}

static void branch_unless(struct assembly *out, const struct moved_insn *moved, __u64 to)
{
	branch(out, moved, true, to);
}

static void move(struct assembly *out, const struct moved_insn *moved, __u64 bias, __u64 to)
{
	const struct insn *insn = &moved->insn;
	size_t rest = insn->operands_at + 1 + sizeof(__u32);

	if (insn->flow == FLOW_BRANCH) {
		branch(out, moved, false, to);
	} else if (insn->flow == FLOW_JUMP || (insn->flow == FLOW_CALL && insn->target)) {
		jump(out, to);
	} else if (insn->flow == FLOW_CALL) {
		PUT(out, 0xff, 0x25); /* jmp *ref(%rip) */
		put_displacement(out, insn->ref + bias, 0);
	} else if (insn->rip_relative) {
		assembly_put(out, moved->bytes, insn->operands_at + 1);
		put_displacement(out, insn->ref + bias, insn->length - rest);
		assembly_put(out, moved->bytes + rest, insn->length - rest);
	} else if (!insn->padding) {
		assembly_put(out, moved->bytes, insn->length);
	}
}

const struct assembler x86_assembler = { jump, enter, call_stub, move, branch_unless };
