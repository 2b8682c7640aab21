// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Shows the first argument of a stopped thread's last system call on arm64, as ptrace does not. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct pt_regs {
	__u64 orig_x0;
} KERNEL_TYPE;

struct bpf_iter_meta {
	struct seq_file *seq;
} KERNEL_TYPE;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} KERNEL_TYPE;

SEC("iter/task")
int bpfprof__x0(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 argument;

	if (!task)
		return 0;
	argument = ((struct pt_regs *)bpf_task_pt_regs(task))->orig_x0;
	bpf_seq_write(ctx->meta->seq, &argument, sizeof(argument));
	return 0;
}
