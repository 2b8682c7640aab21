// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The programs of `selftest`. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/*
 * 4 + 10 * 2000 machine instructions more than an empty program; cmd/selftest/subjects.c has that
 * number. Every JIT makes one of each operation on two registers, and two of such a jump. Each
 * addition waits for the one before, so the time hardly depends on what else the core does. The
 * loop is long, so it also hardly depends on where in memory a copy lies.
 */
SEC("socket")
int bpfprof__known(struct __sk_buff *ctx)
{
	asm volatile("r0 = 1; r1 = 10; r2 = 1; r3 = 0\n"
		     "1:\n"
		     ".rept 1997\n r0 += r0\n.endr\n"
		     "r1 -= r2\n"
		     "if r1 != r3 goto 1b" ::
			     : "r0", "r1", "r2", "r3");
	return 0;
}

SEC("socket")
int bpfprof__blank(struct __sk_buff *ctx)
{
	return 0;
}
