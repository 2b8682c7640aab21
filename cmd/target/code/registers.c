// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/registers.h"

#include <asm/ptrace.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

/* "x12" or "r12d": the number after one letter, or -1. */
static int numbered(const char *name, const char *suffixes, int first, int last)
{
	char *end;
	long number = strtol(name + 1, &end, 10);

	if (end == name + 1 || number < first || number > last)
		return -1;
	return !*end || (strchr(suffixes, *end) && !end[1]) ? (int)number : -1;
}

#ifdef __x86_64__

#define AT(name) offsetof(struct pt_regs, name)

__u16 register_offset(int number)
{
	static const __u16 offsets[REGISTER_COUNT] = {
		AT(rax), AT(rdx), AT(rcx), AT(rbx), AT(rsi), AT(rdi), AT(rbp), AT(rsp), AT(r8),
		AT(r9),	 AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15), AT(rip),
	};

	return offsets[number];
}

static int number_of(const char *name)
{
	static const char *const names[][4] = {
		{ "rax", "eax", "ax", "al" },  { "rdx", "edx", "dx", "dl" },
		{ "rcx", "ecx", "cx", "cl" },  { "rbx", "ebx", "bx", "bl" },
		{ "rsi", "esi", "si", "sil" }, { "rdi", "edi", "di", "dil" },
		{ "rbp", "ebp", "bp", "bpl" }, { "rsp", "esp", "sp", "spl" },
	};

	for (size_t number = 0; number < ARRAY_SIZE(names); number++) {
		for (size_t width = 0; width < ARRAY_SIZE(*names); width++) {
			if (!strcmp(name, names[number][width]))
				return (int)number;
		}
	}
	return *name == 'r' ? numbered(name, "dwb", 8, 15) : -1;
}

#else

__u16 register_offset(int number)
{
	return number * sizeof(__u64);
}

static int number_of(const char *name)
{
	if (!strcmp(name, "sp"))
		return REGISTER_STACK;
	return *name == 'x' || *name == 'w' ? numbered(name, "", 0, 30) : -1;
}

#endif

int register_named(const char *name, size_t length)
{
	AUTO_FREE char *whole = xcheck(strndup(name, length));

	return number_of(whole);
}
