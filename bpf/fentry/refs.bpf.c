// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Lists each program's reference count, which no system call shows. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "fentry_abi.h"

#define KERNEL_TYPE __attribute__((preserve_access_index))

char LICENSE[] SEC("license") = "Dual BSD/GPL";

typedef struct {
	__s64 counter;
} KERNEL_TYPE atomic64_t;

struct bpf_prog_aux {
	atomic64_t refcnt;
	__u32 id;
} KERNEL_TYPE;

struct bpf_prog {
	struct bpf_prog_aux *aux;
} KERNEL_TYPE;

struct bpf_iter_meta {
	struct seq_file *seq;
} KERNEL_TYPE;

struct bpf_iter__bpf_prog {
	struct bpf_iter_meta *meta;
	struct bpf_prog *prog;
} KERNEL_TYPE;

SEC("iter/bpf_prog")
int bpfprof__refs(struct bpf_iter__bpf_prog *ctx)
{
	struct bpf_prog *prog = ctx->prog;
	struct prog_refs record;

	if (!prog)
		return 0;
	record.id = prog->aux->id;
	/* The iterator holds one itself. */
	record.refs = prog->aux->refcnt.counter - 1;
	bpf_seq_write(ctx->meta->seq, &record, sizeof(record));
	return 0;
}
