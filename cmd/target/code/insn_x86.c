// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * x86-64. Capstone decides which instructions exist and how long they are. It takes 0.6 us for one,
 * so its answers are kept by shape: the prefixes, opcode and ModRM byte, which fix the length.
 */
#include <capstone/capstone.h>
#include <sys/param.h>

#include "target/code/insn.h"

#define SHAPE_BITS 15
#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1

enum opcode_map {
	MAP_PLAIN,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
};

struct shape {
	__u64 key;
	__u8 length; /* 0 if there is no such instruction */
	bool rip_relative;
	bool memory; /* it has an operand there */
};

struct x86_decoder {
	csh capstone;
	cs_insn *scratch;
	struct shape shapes[1 << SHAPE_BITS];
};

struct encoding {
	__u8 bytes[2 * INSN_MAX_BYTES + 2]; /* zero-padded, so that no parse runs off it */
	unsigned int operands; /* the index of what follows the opcode */
	unsigned int map;
	__u8 opcode;
	__u8 rex;
	bool vector;
	bool size_prefix;
	bool address_prefix;
	bool rep;
	bool lock;
	bool segment; /* ES, CS, SS or DS */
	bool notrack;
};

struct x86_decoder *x86_decoder_new(void)
{
	struct x86_decoder *decoder = xcalloc(1, sizeof(*decoder));

	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->capstone) != CS_ERR_OK)
		mem_exhausted();
	decoder->scratch = xcheck(cs_malloc(decoder->capstone));
	return decoder;
}

void x86_decoder_free(struct x86_decoder *decoder)
{
	if (!decoder)
		return;
	cs_free(decoder->scratch, 1);
	cs_close(&decoder->capstone);
	free(decoder);
}

static bool take_prefix(struct encoding *enc, __u8 byte)
{
	switch (byte) {
	case 0x3e:
		enc->notrack = true;
		enc->segment = true;
		return true;
	case 0x26:
	case 0x2e:
	case 0x36:
		enc->segment = true;
		return true;
	case 0x66:
		enc->size_prefix = true;
		return true;
	case 0x67:
		enc->address_prefix = true;
		return true;
	case 0xf0:
		enc->lock = true;
		return true;
	case 0xf3:
		enc->rep = true;
		return true;
	default:
		return byte == 0x64 || byte == 0x65 || byte == 0xf2;
	}
}

/* The length of the VEX, EVEX or XOP prefix at `at`, or 0. */
static unsigned int take_vector_prefix(struct encoding *enc, const __u8 *at)
{
	if (at[0] == 0xc5) {
		enc->map = MAP_0F;
		return 2;
	}
	if (at[0] == 0xc4 || (at[0] == 0x8f && (at[1] & 0x1f) >= 8)) {
		enc->map = at[1] & 0x1f;
		return 3;
	}
	if (at[0] == 0x62) {
		enc->map = at[1] & 7;
		return 4;
	}
	return 0;
}

static bool parse_opcode(struct encoding *enc)
{
	const __u8 *bytes = enc->bytes;
	unsigned int at = 0;
	unsigned int vector_prefix;

	while (at < INSN_MAX_BYTES && take_prefix(enc, bytes[at]))
		at++;
	if ((bytes[at] & 0xf0) == 0x40) {
		enc->rex = bytes[at++];
		if ((bytes[at] & 0xf0) == 0x40 || take_prefix(enc, bytes[at]))
			return false;
	}
	vector_prefix = take_vector_prefix(enc, bytes + at);
	if (vector_prefix) {
		enc->vector = true;
		at += vector_prefix;
	} else if (bytes[at] == 0x0f) {
		enc->map = MAP_0F;
		at++;
		if (bytes[at] == 0x38 || bytes[at] == 0x3a)
			enc->map = bytes[at++] == 0x38 ? MAP_0F38 : MAP_0F3A;
	}
	enc->opcode = bytes[at];
	enc->operands = at + 1;
	return !(enc->vector && (enc->rex || enc->size_prefix || enc->rep || enc->lock));
}

static __s64 read_s32(const __u8 *bytes)
{
	__s32 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* Whether a ModRM byte and its SIB byte give an address with no base register. */
static bool has_no_base(const __u8 *modrm)
{
	return (modrm[0] & 0xc7) == 0x04 && (modrm[1] & 7) == 5;
}

static struct shape shape_with_modrm(const struct encoding *enc, unsigned int immediate)
{
	static const unsigned int displacement[] = { 0, 1, 4, 0 };
	const __u8 *modrm = enc->bytes + enc->operands;
	unsigned int mod = *modrm >> 6;
	struct shape shape = { .rip_relative = (*modrm & 0xc7) == 0x05, .memory = mod != 3 };
	bool has_sib = mod != 3 && (*modrm & 7) == 4;

	shape.length = enc->operands + 1 + has_sib + immediate +
		       (shape.rip_relative || has_no_base(modrm) ? 4 : displacement[mod]);
	return shape;
}

/* Capstone 4 lacks much of AVX-512, but these encodings are regular: the map fixes the operands. */
static struct shape shape_of_vector(const struct encoding *enc)
{
	__u8 op = enc->opcode;

	switch (enc->map) {
	case MAP_0F:
		if (op == 0x77)
			return (struct shape){ .length = enc->operands };
		return shape_with_modrm(enc, (op >= 0x70 && op <= 0x73) || op == 0xc2 ||
						     (op >= 0xc4 && op <= 0xc6));
	case MAP_0F38:
	case 5:
	case 6:
	case 9:
		return shape_with_modrm(enc, 0);
	case MAP_0F3A:
	case 8:
		return shape_with_modrm(enc, 1);
	case 10:
		return shape_with_modrm(enc, 4);
	default:
		return (struct shape){ 0 };
	}
}

static struct shape shape_from_capstone(struct x86_decoder *decoder, const struct encoding *enc)
{
	const __u8 *bytes = enc->bytes;
	const cs_insn *found = decoder->scratch;
	size_t size = INSN_MAX_BYTES;
	uint64_t address = 0;

	if (!cs_disasm_iter(decoder->capstone, &bytes, &size, &address, decoder->scratch) ||
	    found->size < enc->operands)
		return (struct shape){ 0 };
	return (struct shape){ .length = found->size,
			       .rip_relative = strstr(found->op_str, "[rip") != NULL,
			       .memory = strchr(found->op_str, '[') != NULL };
}

static struct shape shape_remembered(struct x86_decoder *decoder, const struct encoding *enc)
{
	struct shape *slot;
	__u64 key = 0;

	if (enc->operands + 1 >= sizeof(key))
		return shape_from_capstone(decoder, enc);
	memcpy(&key, enc->bytes, enc->operands + 1);
	key |= (2ULL + has_no_base(enc->bytes + enc->operands)) << 56;
	slot = &decoder->shapes[key * 0x9e3779b97f4a7c15ULL >> (64 - SHAPE_BITS)];
	if (slot->key != key) {
		*slot = shape_from_capstone(decoder, enc);
		slot->key = key;
	}
	return *slot;
}

static struct shape shape_of(struct x86_decoder *decoder, const struct encoding *enc)
{
	__u8 op = enc->opcode;

	if (enc->vector)
		return shape_of_vector(enc);
	/* New instructions keep arriving in these groups, always in the same form. */
	if (enc->map == MAP_0F38 || enc->map == MAP_0F3A)
		return shape_with_modrm(enc, enc->map == MAP_0F3A);
	if (enc->map == MAP_0F &&
	    (op == 0x01 || (op >= 0x18 && op <= 0x1f) || op == 0xae || op == 0xb9 || op == 0xc7))
		return shape_with_modrm(enc, 0);
	return shape_remembered(decoder, enc);
}

/* Fills in a relative branch or call and returns its length; 0 for any other instruction. */
static unsigned int decode_branch(const struct encoding *enc, struct insn *insn)
{
	const __u8 *operand = enc->bytes + enc->operands;
	bool plain = enc->map == MAP_PLAIN;
	__u8 op = enc->opcode;
	bool loop = plain && op >= 0xe0 && op <= 0xe3;
	bool near = plain ? op == 0xe8 || op == 0xe9 : enc->map == MAP_0F && (op & 0xf0) == 0x80;
	bool is_short = loop || (plain && (op == 0xeb || (op & 0xf0) == 0x70));
	unsigned int length = enc->operands + (near ? 4 : 1);

	if (enc->vector || (!near && !is_short))
		return 0;
	/* Intel and AMD disagree on the length of this one. */
	if (near && enc->size_prefix && !(enc->rex & REX_W))
		return INSN_MAX_BYTES + 1;
	insn->target = insn->address + length + (near ? read_s32(operand) : (__s8)*operand);
	insn->insn_class = loop ? INSN_STEPPED : INSN_EMULATED;
	insn->refused |= enc->size_prefix;
	insn->bound = loop;
	if (op == 0xe8)
		insn->flow = FLOW_CALL;
	else
		insn->flow = op == 0xe9 || op == 0xeb ? FLOW_JUMP : FLOW_BRANCH;
	return length;
}

static unsigned int reg_field(const struct encoding *enc)
{
	return (enc->bytes[enc->operands] >> 3 & 7) | (enc->rex & REX_R ? 8 : 0);
}

/* The register that the ModRM byte names in place of memory, or NO_REGISTER. */
static int rm_register(const struct encoding *enc)
{
	__u8 modrm = enc->bytes[enc->operands];

	return modrm >> 6 == 3 ? (modrm & 7) | (enc->rex & REX_B ? 8 : 0) : NO_REGISTER;
}

static void set_sum(struct registers *registers, int reg, bool sum)
{
	if (reg != NO_REGISTER)
		registers->sums = (registers->sums & ~(1U << reg)) | (__u32)sum << reg;
}

static bool holds_sum(const struct registers *registers, int reg)
{
	return reg != NO_REGISTER && registers->sums >> reg & 1;
}

static void track_sums(const struct encoding *enc, struct registers *registers)
{
	const __u8 *modrm = enc->bytes + enc->operands;
	__u8 op = enc->opcode;

	if (op == 0x01 || op == 0x89)
		set_sum(registers, rm_register(enc),
			op == 0x01 || holds_sum(registers, (int)reg_field(enc)));
	else if (op == 0x03 || op == 0x8b)
		set_sum(registers, (int)reg_field(enc),
			op == 0x03 || holds_sum(registers, rm_register(enc)));
	else if (op == 0x8d)
		set_sum(registers, (int)reg_field(enc), (*modrm & 7) == 4);
	else if ((op & 0xf8) == 0x58 || (op & 0xf8) == 0xb8)
		set_sum(registers, (op & 7) | (enc->rex & REX_B ? 8 : 0), false);
}

static enum stack_change stack_change_of(const struct encoding *enc)
{
	const int rsp = 4;
	const __u8 *operand = enc->bytes + enc->operands;
	bool subtracts = (reg_field(enc) & 7) == 5;

	switch (enc->opcode) {
	case 0x50 ... 0x57: /* push */
		return STACK_GROWS;
	case 0x58 ... 0x5f: /* pop */
	case 0xc9: /* leave */
		return STACK_MAY_SHRINK;
	case 0x81: /* arithmetic with a constant */
	case 0x83:
		if (rm_register(enc) != rsp)
			return STACK_UNCHANGED;
		return subtracts && (enc->opcode == 0x81 ? read_s32(operand + 1)
							 : (__s8)operand[1]) > 0
			       ? STACK_GROWS
			       : STACK_MAY_SHRINK;
	case 0x01: /* add */
	case 0x89: /* mov */
		return rm_register(enc) == rsp ? STACK_MAY_SHRINK : STACK_UNCHANGED;
	case 0x8b: /* mov */
	case 0x8d: /* lea */
		return (int)reg_field(enc) == rsp ? STACK_MAY_SHRINK : STACK_UNCHANGED;
	default:
		return STACK_UNCHANGED;
	}
}

static void find_absolute_ref(const struct encoding *enc, struct insn *insn)
{
	const __u8 *operand = enc->bytes + enc->operands;
	__u8 op = enc->opcode;

	if ((op == 0x8b || op == 0xff) && has_no_base(operand) && operand[1] >> 6 == 3) {
		insn->ref_kind = REF_TABLE;
		insn->ref = read_s32(operand + 2);
	} else if (!enc->size_prefix && ((op & 0xf8) == 0xb8 || (op == 0xc7 && *operand >= 0xc0))) {
		insn->ref_kind = REF_CONSTANT;
		insn->ref = read_s32(operand + (op == 0xc7));
	}
}

static void classify_group_ff(const struct encoding *enc, const struct registers *registers,
			      struct insn *insn)
{
	unsigned int operation = reg_field(enc) & 7;
	int reg = rm_register(enc);

	if (operation == 2) {
		insn->flow = FLOW_CALL;
	} else if (operation == 4) {
		insn->flow = FLOW_INDIRECT;
		insn->computed = enc->notrack || holds_sum(registers, reg);
	} else if (operation == 3 || operation == 5) {
		insn->flow = FLOW_STOP;
		insn->odd = true;
		insn->refused = true;
	}
}

static void classify_plain(const struct encoding *enc, struct registers *registers,
			   struct insn *insn)
{
	const __u8 *operand = enc->bytes + enc->operands;

	switch (enc->opcode) {
	case 0x00:
		insn->odd = !*operand;
		break;
	case 0x50 ... 0x57:
		insn->push = enc->operands == 1 || (enc->operands == 2 && enc->rex == 0x41);
		insn->insn_class = insn->push ? INSN_EMULATED : INSN_STEPPED;
		break;
	case 0x90:
		/* The kernel takes `xchg %r8,%rax` for a nop too, and would skip it. */
		insn->refused |= enc->rex & REX_B;
		insn->padding = !enc->rep && !(enc->rex & REX_B);
		insn->insn_class = INSN_EMULATED;
		break;
	case 0xc2:
	case 0xc3:
		insn->flow = FLOW_RET;
		insn->insn_class = INSN_RET;
		break;
	case 0xc7:
		if (*operand == 0xf8) { /* xbegin */
			insn->flow = FLOW_BRANCH;
			insn->target = insn->address + insn->length + read_s32(operand + 1);
			insn->refused = insn->bound = true;
		}
		break;
	case 0xcc:
	case 0xf4:
		insn->flow = FLOW_STOP;
		insn->refused = true;
		break;
	case 0x8e:
	case 0x9c: /* a stepped pushf would show the trap flag */
		insn->refused = true;
		break;
	case 0xcd:
		insn->refused = insn->bound = true;
		break;
	case 0x6c ... 0x6f:
	case 0xca ... 0xcb:
	case 0xcf:
	case 0xe4 ... 0xe7:
	case 0xec ... 0xef:
	case 0xf1:
	case 0xfa ... 0xfb:
		insn->odd = true;
		insn->refused = true;
		break;
	case 0xff:
		classify_group_ff(enc, registers, insn);
		break;
	default:
		break;
	}
	if (insn->flow != FLOW_BRANCH)
		find_absolute_ref(enc, insn);
	track_sums(enc, registers);
	insn->stack_change = stack_change_of(enc);
}

static void classify_0f(const struct encoding *enc, struct insn *insn)
{
	switch (enc->opcode) {
	case 0x05: /* syscall: a child of clone() would start in the kernel's copy of it */
		insn->refused = insn->bound = true;
		break;
	case 0x0b:
	case 0xb9:
		insn->flow = FLOW_STOP;
		insn->refused = true;
		break;
	case 0x1e:
		insn->landing_pad = enc->rep && enc->bytes[enc->operands] == 0xfa;
		break;
	case 0x1f:
		insn->padding = true;
		insn->insn_class = INSN_NOP;
		break;
	default:
		break;
	}
}

static bool may_fault(const struct encoding *enc, struct shape shape)
{
	const __u8 *modrm = enc->bytes + enc->operands;
	bool plain = !enc->vector && enc->map == MAP_PLAIN;
	bool on_stack = shape.length > enc->operands + 1 && (*modrm & 7) == 4 && modrm[1] == 0x24 &&
			!(enc->rex & (REX_B | REX_X));

	if (plain && (enc->opcode & 0xfe) == 0xf6 && (reg_field(enc) & 7) >= 6) /* div, idiv */
		return true;
	return shape.memory && !shape.rip_relative && !on_stack && !(plain && enc->opcode == 0x8d);
}

bool x86_decode(struct x86_decoder *decoder, struct code code, struct registers *registers,
		struct insn *insn)
{
	size_t available = MIN(code.size, INSN_MAX_BYTES);
	struct encoding enc = { 0 };
	struct shape shape;

	memcpy(enc.bytes, code.bytes, available);
	if (!parse_opcode(&enc))
		return false;
	*insn = (struct insn){ .address = code.address,
			       .operands_at = enc.operands,
			       .bound = enc.address_prefix,
			       .vector = enc.vector,
			       .locked = enc.bytes[0] == 0xf0,
			       .refused = enc.lock || enc.segment };
	insn->length = decode_branch(&enc, insn);
	if (insn->length)
		return insn->length <= available;

	shape = shape_of(decoder, &enc);
	if (!shape.length || shape.length > available)
		return false;
	insn->length = shape.length;
	insn->rip_relative = shape.rip_relative;
	if (shape.rip_relative) {
		insn->ref = code.address + shape.length + read_s32(enc.bytes + enc.operands + 1);
		insn->ref_kind =
			enc.map == MAP_PLAIN && enc.opcode == 0x8d ? REF_ADDRESS : REF_LOAD;
	}
	if (!enc.vector && enc.map == MAP_PLAIN)
		classify_plain(&enc, registers, insn);
	else if (!enc.vector && enc.map == MAP_0F)
		classify_0f(&enc, insn);
	insn->may_fault = !insn->padding && may_fault(&enc, shape);
	return true;
}
