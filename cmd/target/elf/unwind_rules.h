/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How to get from one instruction to its function's caller, from .eh_frame or .debug_frame. */
#pragma once

#include "target/code/registers.h"
#include "target/elf/image.h"

/* In place of a register: the canonical frame address, which is the caller's stack pointer. */
#define RULE_CFA (-1)
#define RULE_UNKNOWN (-2)

/* A value: `base` plus `offset`, or with `loads` what memory holds there. */
struct unwind_rule {
	__s64 offset;
	int base;
	bool loads;
};

struct unwind_rules {
	struct unwind_rule cfa;
	struct unwind_rule registers[REGISTER_COUNT]; /* as the caller has them */
	bool is_outermost;
	bool is_signal_frame; /* what it returns to was interrupted, and made no call */
};

/* False if the file has no record for that address, or one that is too intricate. */
bool unwind_rules_at(struct image *image, __u64 address, struct unwind_rules *rules);
/* Those for a function's first instruction, and for its `ret`. */
struct unwind_rules unwind_rules_without_frame(void);
/* Those for code that keeps a chain of frame pointers. */
struct unwind_rules unwind_rules_of_frame_pointer(void);
