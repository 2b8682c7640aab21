/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The instructions of trampolines. How long each is does not depend on any address. */
#pragma once

#include "target/patch/windows.h"

struct assembly {
	__u8 *bytes; /* NULL to count only */
	size_t size;
	__u64 address; /* of the first byte, in the process */
	bool out_of_reach;
};

/* All addresses are those in the process. */
struct assembler {
	void (*jump)(struct assembly *out, __u64 to);
	/* What replaces the start of a window whose first instruction is `first`. */
	void (*enter)(struct assembly *out, const struct insn *first, __u64 to);
	void (*call_stub)(struct assembly *out, const struct insn *before, unsigned int pushed,
			  __u32 cookie, __u64 stub);
	/* `to` stands for its `target`, if it has one. After a call, nothing more runs. */
	void (*move)(struct assembly *out, const struct moved_insn *moved, __u64 bias, __u64 to);
	/* Goes to `to` where the conditional branch would not be taken. */
	void (*branch_unless)(struct assembly *out, const struct moved_insn *moved, __u64 to);
};

extern const struct assembler x86_assembler;
extern const struct assembler arm64_assembler;

void x86_short_jump(struct assembly *out, __u64 to);

static inline __u64 assembly_here(const struct assembly *out)
{
	return out->address + out->size;
}

static inline void assembly_put(struct assembly *out, const void *bytes, size_t size)
{
	if (out->bytes)
		memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

/* The low `bits` of a signed distance, which must fit them. */
static inline __u32 assembly_field(struct assembly *out, __s64 distance, unsigned int bits)
{
	out->out_of_reach |= distance < -(1LL << (bits - 1)) || distance >= 1LL << (bits - 1);
	return distance & ((1ULL << bits) - 1);
}
