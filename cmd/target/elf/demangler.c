// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/demangler.h"

#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

struct demangling {
	char *text;
	size_t length;
	jmp_buf too_long;
};

static void append(const char *piece, size_t length, void *context)
{
	struct demangling *state = context;

	if (length >= DEMANGLED_MAX - state->length)
		longjmp(state->too_long, 1);
	memcpy(state->text + state->length, piece, length);
	state->length += length;
}

bool demangle_name(const char *name, bool parameters, char text[DEMANGLED_MAX])
{
	const volatile int options = DMGL_ANSI | (parameters ? DMGL_PARAMS : 0);
	struct demangling state = { .text = text };

	if (setjmp(state.too_long))
		return false;
	/* Rust's first scheme is also valid C++, so Rust goes first. */
	if (!rust_demangle_callback(name, options, append, &state)) {
		state.length = 0;
		if (!cplus_demangle_v3_callback(name, options, append, &state))
			return false;
	}
	text[state.length] = '\0';
	return state.length;
}
