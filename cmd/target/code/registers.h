/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* This architecture's general registers, by the numbers that DWARF gives them. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

#ifdef __x86_64__
#define REGISTER_FRAME 6
#define REGISTER_STACK 7
#define REGISTER_RETURN 16 /* stands for the instruction pointer */
#define REGISTER_COUNT 17
/* What a call leaves on the stack. */
#define PUSHED_BY_CALL 8
#else
#define REGISTER_FRAME 29
#define REGISTER_RETURN 30
#define REGISTER_STACK 31
#define REGISTER_COUNT 32
#define PUSHED_BY_CALL 0
#endif

/* Where a uprobe's context has it. */
__u16 register_offset(int number);
/* The register of which the first `length` characters name the whole or the low part; or -1. */
int register_named(const char *name, size_t length);
