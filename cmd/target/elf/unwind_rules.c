// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/unwind_rules.h"

#include <dwarf.h>

#include "target/elf/cfi.h"

static const struct unwind_rule unknown = { .base = RULE_UNKNOWN };

static int register_or_unknown(Dwarf_Word number)
{
	return number < REGISTER_COUNT ? (int)number : RULE_UNKNOWN;
}

/*
 * libdw gives each rule as an expression. Those of compilers and of signal frames all come to one
 * register, one offset and at most one load. `is_address` says that it gives the value's address.
 */
static struct unwind_rule rule_of(const Dwarf_Op *ops, size_t count, bool is_address)
{
	struct unwind_rule rule = unknown;

	for (size_t i = 0; i < count; i++) {
		const Dwarf_Op *op = &ops[i];

		if (rule.loads && op->atom != DW_OP_stack_value)
			return unknown;
		switch (op->atom) {
		case DW_OP_call_frame_cfa:
			rule = (struct unwind_rule){ .base = RULE_CFA };
			break;
		case DW_OP_breg0 ... DW_OP_breg31:
			rule.base = register_or_unknown(op->atom - DW_OP_breg0);
			rule.offset = (__s64)op->number;
			break;
		case DW_OP_bregx:
			rule.base = register_or_unknown(op->number);
			rule.offset = (__s64)op->number2;
			break;
		case DW_OP_regx:
			return (struct unwind_rule){ .base = register_or_unknown(op->number) };
		case DW_OP_plus_uconst:
			rule.offset = (__s64)((__u64)rule.offset + op->number);
			break;
		case DW_OP_deref:
			rule.loads = true;
			break;
		case DW_OP_stack_value:
			is_address = false;
			break;
		default:
			return unknown;
		}
	}
	if (rule.loads && is_address)
		return unknown;
	rule.loads |= is_address;
	return rule;
}

static Dwarf_CFI *open_table(const struct image *image, bool is_debug)
{
	Dwarf_Addr bias;
	Dwarf *dwarf;

	if (!is_debug)
		return cfi_eh_frame_is_bounded(image->elf)
			       ? dwfl_module_eh_cfi(image->module, &bias)
			       : NULL;
	dwarf = dwfl_module_getdwarf(image->module, &bias);
	if (!dwarf || !cfi_debug_frame_is_bounded(dwarf_getelf(dwarf)))
		return NULL;
	return dwfl_module_dwarf_cfi(image->module, &bias);
}

static Dwarf_Frame *frame_in(struct image *image, bool is_debug, __u64 address)
{
	Dwarf_CFI **table = &image->unwind_tables[is_debug];
	Dwarf_Frame *frame = NULL;

	if (!image->unwind_table_sought[is_debug])
		*table = open_table(image, is_debug);
	image->unwind_table_sought[is_debug] = true;
	return *table && !dwarf_cfi_addrframe(*table, address, &frame) ? frame : NULL;
}

static struct unwind_rules unchanged(struct unwind_rule cfa)
{
	struct unwind_rules rules = { .cfa = cfa };

	for (int number = 0; number < REGISTER_COUNT; number++)
		rules.registers[number].base = number;
	rules.registers[REGISTER_STACK].base = RULE_CFA;
	return rules;
}

bool unwind_rules_at(struct image *image, __u64 address, struct unwind_rules *rules)
{
	AUTO_FREE Dwarf_Frame *frame =
		frame_in(image, false, address) ?: frame_in(image, true, address);
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;

	if (!frame || dwarf_frame_cfa(frame, &ops, &count))
		return false;
	*rules = unchanged(rule_of(ops, count, false));
	if (dwarf_frame_info(frame, NULL, NULL, &rules->is_signal_frame) != REGISTER_RETURN)
		return false;
	for (int number = 0; number < REGISTER_COUNT; number++) {
		if (dwarf_frame_register(frame, number, room, &ops, &count))
			return false;
		/* Without a rule a register is unchanged, or else no unwinder will ask for it. */
		if (count)
			rules->registers[number] = rule_of(ops, count, true);
		else if (number == REGISTER_RETURN)
			rules->is_outermost = ops || PUSHED_BY_CALL;
	}
	return rules->cfa.base >= 0;
}

struct unwind_rules unwind_rules_without_frame(void)
{
	struct unwind_rules rules =
		unchanged((struct unwind_rule){ PUSHED_BY_CALL, REGISTER_STACK, false });

	if (PUSHED_BY_CALL)
		rules.registers[REGISTER_RETURN] =
			(struct unwind_rule){ -PUSHED_BY_CALL, RULE_CFA, true };
	return rules;
}

/* On arm64 the pair need not be at the frame's top, so the stack pointer is only a lower bound. */
struct unwind_rules unwind_rules_of_frame_pointer(void)
{
	struct unwind_rules rules = unchanged((struct unwind_rule){ 16, REGISTER_FRAME, false });

	rules.registers[REGISTER_FRAME] = (struct unwind_rule){ -16, RULE_CFA, true };
	rules.registers[REGISTER_RETURN] = (struct unwind_rule){ -8, RULE_CFA, true };
	return rules;
}
