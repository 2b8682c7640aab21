/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where a probe finds the arguments and the return address. */
#pragma once

#include "cli/args.h"
#include "target/elf/prototype.h"
#include "target/elf/unwind_rules.h"

enum convention {
	CONVENTION_C,
	CONVENTION_RUST, /* as C, but a string has its length in the next register */
	CONVENTION_GO, /* a string or an interface takes two of its registers, and a slice three */
	CONVENTION_GO_STACK, /* Go's assembly, whose arguments are packed on the stack */
};

/* At a function's entry. Names get no place here. */
struct arg_places arg_places_of_function(enum convention convention,
					 const struct prototype *prototype,
					 const struct arg_specs *specs);
/*
 * `operands` is the text of the probe at `address`, such as "8@%rdi -4@16(%rsp)", after
 * usdt_resolve_symbols(). This leaves `caller` alone.
 */
void arg_places_of_usdt(const char *operands, __u64 address, const struct arg_specs *specs,
			struct arg_places *places);
/* How many arguments that text has. */
size_t usdt_count_operands(const char *operands);
struct arg_place arg_place_of_caller(const struct unwind_rules *rules);
/* Nowhere unless the convention passes arguments in the register that DWARF numbers so. */
struct arg_place arg_place_in_register(enum convention convention, __u64 number);
/* `offset` is from where the stack pointer was before the call. */
struct arg_place arg_place_on_stack(__u64 offset);
/* Of C's integer and pointer arguments, from 0. */
struct arg_place arg_place_of_slot(size_t slot);

/* Takes its place away, and adds the note `unreadable_arg`. `why` says what is wrong with it. */
void arg_place_refuse(struct arg_place *place, const struct arg_spec *spec, const char *why,
		      struct notes *notes);
/* Does so for each number that has no place. */
void arg_places_note_missing(struct arg_places *places, const struct arg_specs *specs,
			     const char *why, struct notes *notes);
