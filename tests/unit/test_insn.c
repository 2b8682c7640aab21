// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <capstone/capstone.h>

#include "random.h"
#include "target/code/insn.h"
#include "unit.h"

#define AT 0x10000

static bool decode(const char *hex, struct registers *registers, struct insn *insn)
{
	AUTO(x86_decoder_freep) struct x86_decoder *decoder = x86_decoder_new();
	__u8 bytes[16];
	struct code code = { .bytes = bytes, .address = AT };

	for (char *end; *hex; hex = end)
		bytes[code.size++] = strtoul(hex, &end, 16);
	return x86_decode(decoder, code, registers, insn) && insn->length == code.size;
}

static struct insn x86(const char *hex)
{
	struct registers registers = {};
	struct insn insn = {};

	if (!decode(hex, &registers, &insn))
		fail_msg("%s is not decoded as one instruction", hex);
	return insn;
}

static struct insn arm64(__u32 word, struct registers *registers)
{
	struct code code = { .bytes = (const __u8 *)&word, .size = 4, .address = AT };
	struct registers none = {};
	struct insn insn = {};

	assert_true(arm64_decode(code, registers ?: &none, &insn));
	return insn;
}

TEST(x86_control_flow)
{
	assert_int_equal(x86("c3").flow, FLOW_RET);
	assert_int_equal(x86("f3 c3").flow, FLOW_RET);
	assert_int_equal(x86("c2 08 00").flow, FLOW_RET);
	assert_int_equal(x86("eb fe").target, AT);
	assert_int_equal(x86("f2 e9 10 00 00 00").target, AT + 0x16);
	assert_int_equal(x86("0f 84 00 ff ff ff").flow, FLOW_BRANCH);
	assert_int_equal(x86("66 66 48 e8 00 00 00 00").flow, FLOW_CALL);
	assert_int_equal(x86("c7 f8 04 00 00 00").target, AT + 10);
	assert_int_equal(x86("ff 25 02 00 00 00").ref, AT + 8);
	assert_int_equal(x86("ff 24 c5 00 20 40 00").ref_kind, REF_TABLE);
	assert_int_equal(x86("0f 0b").flow, FLOW_STOP);
}

TEST(x86_classes)
{
	assert_int_equal(x86("55").insn_class, INSN_EMULATED);
	assert_int_equal(x86("41 57").insn_class, INSN_EMULATED);
	assert_int_equal(x86("48 55").insn_class, INSN_STEPPED);
	assert_int_equal(x86("48 83 ec 08").insn_class, INSN_STEPPED);
	assert_int_equal(x86("0f 1f 44 00 00").insn_class, INSN_NOP);
	assert_true(x86("f3 0f 1e fa").landing_pad);
	assert_true(x86("f0 ff 07").refused);
	assert_true(x86("3e ff e0").refused);
	assert_true(x86("49 90").refused);
	assert_false(x86("64 48 8b 04 25 28 00 00 00").refused);
}

TEST(x86_vectors_and_newer_instructions)
{
	assert_true(x86("c5 f9 7e c0").vector); /* vmovd */
	assert_true(x86("c5 f8 77").vector); /* vzeroupper */
	assert_true(x86("c4 e1 fb 93 c0").vector); /* kmovq */
	assert_true(x86("62 f3 7d 20 3f 47 01 00").vector); /* vpcmpeqb */
	assert_true(x86("8f e8 78 c2 ec 0e").vector); /* vprotd */
	assert_false(x86("8f 00").vector); /* pop */
	assert_false(x86("f3 48 0f 1e c8").vector); /* rdsspq */
	assert_false(x86("0f 01 ee").vector); /* rdpkru */
}

TEST(x86_rejects_what_is_cut_short_or_ambiguous)
{
	static const char *const bad[] = { "48", "e9 00 00", "48 8b",	    "c5 f9",
					   "06", "48 66 90", "66 e9 00 00", "66 e9 00 00 00 00" };
	struct registers registers = {};
	struct insn insn;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(decode(bad[i], &registers, &insn));
}

TEST(x86_tells_a_computed_jump_from_a_loaded_one)
{
	struct registers registers = {};
	struct insn insn = {};

	assert_true(decode("48 01 d0", &registers, &insn) && decode("ff e0", &registers, &insn));
	assert_true(insn.computed);
	assert_true(decode("48 8b 00", &registers, &insn) && decode("ff e0", &registers, &insn));
	assert_false(insn.computed);
}

/* Remembered shapes and the regular encodings must give the length that a fresh decoding gives. */
TEST(x86_lengths_agree_with_capstone)
{
	static const __u8 starts[] = { 0x0f, 0x48, 0x66, 0xc4, 0xc5, 0xf3 };
	AUTO(x86_decoder_freep) struct x86_decoder *decoder = x86_decoder_new();
	size_t compared = 0;
	__u64 seed = 1;
	csh capstone;

	assert_int_equal(cs_open(CS_ARCH_X86, CS_MODE_64, &capstone), CS_ERR_OK);
	for (int round = 0; round < 200000; round++) {
		struct registers registers = {};
		__u8 bytes[15];
		struct insn insn;
		cs_insn *theirs;

		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = random_next(&seed) >> 40;
		if (round % 2)
			bytes[0] = starts[bytes[0] % sizeof(starts)];
		if (!x86_decode(decoder, (struct code){ bytes, sizeof(bytes), AT }, &registers,
				&insn) ||
		    insn.flow == FLOW_STOP ||
		    !cs_disasm(capstone, bytes, sizeof(bytes), AT, 1, &theirs))
			continue;
		if (theirs->size != insn.length)
			fail_msg("%02x %02x %02x: %s %s is %u bytes, not %u", bytes[0], bytes[1],
				 bytes[2], theirs->mnemonic, theirs->op_str, theirs->size,
				 insn.length);
		compared++;
		cs_free(theirs, 1);
	}
	cs_close(&capstone);
	assert_true(compared > 100000);
}

TEST(arm64_control_flow)
{
	assert_int_equal(arm64(0xd65f03c0, NULL).flow, FLOW_RET);
	assert_int_equal(arm64(0x17ffffff, NULL).target, AT - 4); /* b */
	assert_int_equal(arm64(0x94000002, NULL).flow, FLOW_CALL);
	assert_int_equal(arm64(0x54ffffec, NULL).target, AT - 4); /* b.gt */
	assert_int_equal(arm64(0xb4000040, NULL).target, AT + 8); /* cbz */
	assert_int_equal(arm64(0x360fffe0, NULL).target, AT - 4); /* tbz */
	assert_int_equal(arm64(0xd61f0200, NULL).flow, FLOW_INDIRECT);
	assert_int_equal(arm64(0xd63f0020, NULL).flow, FLOW_CALL);
	assert_int_equal(arm64(0xd4207d00, NULL).flow, FLOW_STOP); /* brk */
}

TEST(arm64_refusals)
{
	assert_int_equal(arm64(0xd65f0bff, NULL).flow, FLOW_RET); /* retaa */
	assert_true(arm64(0xd65f0bff, NULL).refused);
	assert_true(arm64(0xc85f7c20, NULL).refused); /* ldxr */
	assert_true(arm64(0xd4000001, NULL).refused); /* svc */
	assert_true(arm64(0xd503203f, NULL).refused); /* yield */
	assert_false(arm64(0xd503245f, NULL).refused); /* bti c */
	assert_false(arm64(0xd503233f, NULL).refused); /* paciasp */
	assert_false(arm64(0xd53bd040, NULL).refused); /* mrs tpidr_el0 */
	assert_false(arm64(0xc8dffc00, NULL).refused); /* ldar */
}

TEST(arm64_follows_addresses_through_registers)
{
	struct registers registers = {};

	arm64(0xb0000001, &registers); /* adrp x1, +0x1000 */
	assert_int_equal(arm64(0x91004020, &registers).ref, AT + 0x1010); /* add x0, x1, #16 */
	assert_int_equal(arm64(0xf9400421, &registers).ref, AT + 0x1008); /* ldr x1, [x1, #8] */
	assert_int_equal(arm64(0x91004020, &registers).ref_kind, REF_NONE);
	arm64(0x90ffff83, &registers); /* adrp x3, 0 */
	assert_int_equal(arm64(0x91004063, &registers).ref, 0x10); /* add x3, x3, #16 */
	assert_false(arm64(0xd61f0020, &registers).computed); /* br x1 */
	arm64(0x8b218841, &registers); /* add x1, x2, w1, sxtb #2 */
	assert_true(arm64(0xd61f0020, &registers).computed);
}

RUN_TESTS(cmocka_unit_test(x86_control_flow), cmocka_unit_test(x86_classes),
	  cmocka_unit_test(x86_vectors_and_newer_instructions),
	  cmocka_unit_test(x86_rejects_what_is_cut_short_or_ambiguous),
	  cmocka_unit_test(x86_tells_a_computed_jump_from_a_loaded_one),
	  cmocka_unit_test(x86_lengths_agree_with_capstone), cmocka_unit_test(arm64_control_flow),
	  cmocka_unit_test(arm64_refusals),
	  cmocka_unit_test(arm64_follows_addresses_through_registers))
