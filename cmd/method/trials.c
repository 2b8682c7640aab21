// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/trials.h"

#include <asm/ptrace.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/mem.h"
#include "target/prog/select.h"

static bool loads(enum bpf_prog_type type, const struct bpf_insn *code, size_t count)
{
	AUTO_CLOSE int fd =
		bpf_prog_load(type, PROG_OWN_PREFIX "try", "Dual BSD/GPL", code, count, NULL);

	return fd >= 0;
}

bool kernel_has_exchange(void)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_STX | BPF_ATOMIC | BPF_DW,
		  .dst_reg = BPF_REG_10,
		  .off = -8,
		  .imm = BPF_CMPXCHG },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return loads(BPF_PROG_TYPE_KPROBE, code, ARRAY_SIZE(code));
}

bool kernel_lets_uprobes_write_registers(void)
{
#ifdef __x86_64__
	static const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_STX | BPF_MEM | BPF_DW,
		  .dst_reg = BPF_REG_1,
		  .off = offsetof(struct pt_regs, rip) },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return loads(BPF_PROG_TYPE_KPROBE, code, ARRAY_SIZE(code));
#else
	return false;
#endif
}

/* An old kernel refuses such a map in a perf_event program before it comes to the warning. */
bool kernel_has_growing_maps(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_HASH, "try_growing", 4, 4, 1, &options);
	const struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_DW, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map },
		{},
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return map >= 0 && loads(BPF_PROG_TYPE_PERF_EVENT, code, ARRAY_SIZE(code));
}

bool kernel_has_helper(enum bpf_func_id helper)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helper, NULL) > 0;
}
