/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An assignment such as "config.ports[2]=53", read by the BTF type of its variable. */
#pragma once

#include <bpf/btf.h>

struct typed_value {
	size_t first_bit; /* from the start of the variable */
	size_t bits;
	unsigned char *bytes; /* the lowest bit first; the caller frees them */
};

/*
 * The first `name_length` characters name a variable of that type and `size`. Returns NULL, or what
 * is wrong with the rest, for the caller to free.
 */
char *typed_value_parse(const struct btf *btf, __u32 type, size_t size, const char *assignment,
			size_t name_length, struct typed_value *value);
/* Whether it is volatile, or an array of such. */
bool type_is_volatile(const struct btf *btf, __u32 type);
