// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/jit.h"

#include <bpf/bpf.h>
#include <sys/param.h>

/* No JIT has more than this in front of the place where a tail call enters. */
#define MAX_PROLOGUE_BYTES 96

void prog_code_read(const struct prog *prog, struct prog_code *code)
{
	AUTO_CLOSE int fd = prog_open(prog);
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	*code = (struct prog_code){ .slots = prog->xlated_bytes / sizeof(*code->insns) };
	vec_for(func, &prog->funcs)
		code->jit_bytes += func->length;
	code->insns = xcalloc(code->slots + 1, sizeof(*code->insns));
	code->jit = xcalloc(code->jit_bytes + 1, 1);
	info.xlated_prog_len = prog->xlated_bytes;
	info.xlated_prog_insns = (unsigned long)code->insns;
	info.jited_prog_len = code->jit_bytes;
	info.jited_prog_insns = (unsigned long)code->jit;
	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
		info = (struct bpf_prog_info){};
	if (!info.xlated_prog_insns)
		code->slots = 0;
	if (!info.jited_prog_insns)
		code->jit_bytes = 0;
}

void prog_code_clear(struct prog_code *code)
{
	free(code->insns);
	free(code->jit);
}

static __u32 word_at(const __u8 *bytes)
{
	__u32 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

#ifdef __aarch64__

/* A far call loads its target into a register 16 bits at a time, just before a `blr`. */
void jit_find_calls(const __u8 *jit, size_t size, __u64 address, struct jit_calls *calls)
{
	const __u32 bl = 0x94000000, blr = 0xd63f0000;
	const __u32 movn = 0x92800000, movk = 0xf2800000, move_mask = 0xff800000;
	__u64 loaded = 0;

	for (size_t at = 0; at + 4 <= size; at += 4) {
		__u32 insn = word_at(jit + at);
		unsigned int shift = (insn >> 21 & 3) * 16;
		__u64 part = (__u64)(insn >> 5 & 0xffff) << shift;
		__u64 next = address + at + 4;

		if ((insn & 0xfc000000) == bl)
			*vec_push(calls) =
				(struct jit_call){ next - 4 + ((__s32)(insn << 6) >> 4), next };
		else if ((insn & 0xfffffc1f) == blr && loaded)
			*vec_push(calls) = (struct jit_call){ loaded, next };
		if ((insn & move_mask) == movn)
			loaded = ~part;
		else if ((insn & move_mask) == movk && loaded)
			loaded = (loaded & ~(0xffffULL << shift)) | part;
		else
			loaded = 0;
	}
}

/* It skips all up to the setting of x26, which holds the count of tail calls or points to it. */
size_t jit_find_tail_entry(const __u8 *jit, size_t size)
{
	const __u32 mov_x26_0 = 0xd280001a, mov_x26_sp = 0x910003fa;

	for (size_t at = 0; at + 4 < MIN(size, MAX_PROLOGUE_BYTES); at += 4) {
		if (word_at(jit + at) == mov_x26_0 || word_at(jit + at) == mov_x26_sp)
			return at + 4;
	}
	return 0;
}

#else

void jit_find_calls(const __u8 *jit, size_t size, __u64 address, struct jit_calls *calls)
{
	const __u8 call = 0xe8;

	for (size_t at = 0; at + 5 <= size; at++) {
		__u64 next = address + at + 5;

		if (jit[at] == call)
			*vec_push(calls) =
				(struct jit_call){ next + (__s32)word_at(jit + at + 1), next };
	}
}

/* It keeps its caller's frame, so it skips all up to `push %rbp; mov %rsp, %rbp`. */
size_t jit_find_tail_entry(const __u8 *jit, size_t size)
{
	const __u8 *frame = memmem(jit, MIN(size, MAX_PROLOGUE_BYTES), "\x55\x48\x89\xe5", 4);

	return frame ? frame + 4 - jit : 0;
}

#endif
