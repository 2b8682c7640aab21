// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/empty.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/if_ether.h>

#include "base/mem.h"
#include "target/prog/select.h"

#define NAME PROG_OWN_PREFIX "empty"
#define ARG_LIMIT 5

DEFINE_CLEANUP(struct btf *, btf__free)

static void add_proto(struct btf *btf, int ret_id, __u32 arg_count, int first_id)
{
	static const char *const names[ARG_LIMIT] = { "a", "b", "c", "d", "e" };

	btf__add_func_proto(btf, ret_id);
	for (__u32 i = 0; i < arg_count; i++)
		btf__add_func_param(btf, names[i], i ? ret_id : first_id);
}

/* The verifier trusts an entry function's BTF only if its argument has this name. */
static const char *context_name(enum bpf_prog_type type)
{
	if (type == BPF_PROG_TYPE_RAW_TRACEPOINT)
		return "bpf_raw_tracepoint_args";
	return type == BPF_PROG_TYPE_XDP ? "xdp_md" : "__sk_buff";
}

/* A failed addition shows when the kernel checks the whole. */
static int load_btf(const struct empty_shape *shape)
{
	enum {
		ENTRY_PROTO = EMPTY_CALLEE_BTF_ID + 1,
		CALLEE_PROTO,
		INT,
		CONTEXT,
		CONTEXT_POINTER,
	};
	AUTO(btf__freep) struct btf *btf = xcheck(btf__new_empty());
	const void *data;
	__u32 size = 0;

	btf__add_func(btf, NAME, BTF_FUNC_STATIC, ENTRY_PROTO);
	btf__add_func(btf, NAME "_callee", BTF_FUNC_STATIC, CALLEE_PROTO);
	add_proto(btf, INT, shape->callee ? 1 : shape->arg_count, CONTEXT_POINTER);
	add_proto(btf, INT, shape->arg_count, INT);
	btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
	btf__add_struct(btf, context_name(shape->type), 0);
	btf__add_ptr(btf, CONTEXT);
	data = xcheck((void *)btf__raw_data(btf, &size));
	return bpf_btf_load(data, size, NULL);
}

static size_t add_return(struct bpf_insn *insns, size_t count)
{
	insns[count++] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	insns[count++] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	return count;
}

int empty_load(const struct empty_shape *shape)
{
	struct bpf_func_info funcs[] = { { .type_id = EMPTY_ENTRY_BTF_ID },
					 { .type_id = EMPTY_CALLEE_BTF_ID } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = shape->attach_type,
		    .attach_btf_id = shape->attach_btf_id, .attach_prog_fd = shape->attach_fd);
	struct bpf_insn insns[ARG_LIMIT + 5];
	AUTO_CLOSE int btf_fd = -1;
	size_t count = 0;

	if (shape->arg_count > ARG_LIMIT)
		return -E2BIG;
	if (shape->type == BPF_PROG_TYPE_SYSCALL)
		options.prog_flags = BPF_F_SLEEPABLE;
	if (shape->callee) {
		for (__u32 i = 0; i < shape->arg_count; i++)
			insns[count++] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K,
							    .dst_reg = BPF_REG_1 + i };
		insns[count++] = (struct bpf_insn){ .code = BPF_JMP | BPF_CALL,
						    .src_reg = BPF_PSEUDO_CALL,
						    .imm = 2 };
		count = add_return(insns, count);
		funcs[1].insn_off = count;
	}
	count = add_return(insns, count);
	if (shape->btf) {
		btf_fd = load_btf(shape);
		if (btf_fd < 0)
			return btf_fd;
		options.prog_btf_fd = btf_fd;
		options.func_info = funcs;
		options.func_info_cnt = 1 + shape->callee;
		options.func_info_rec_size = sizeof(*funcs);
	}
	return bpf_prog_load(shape->type, NAME, "Dual BSD/GPL", insns, count, &options);
}

int empty_run(int fd, __u32 repeat, __u32 *mean_ns)
{
	static const char packet[ETH_ZLEN];
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof(packet),
		    .repeat = (int)repeat);
	int err = bpf_prog_test_run_opts(fd, &options);

	if (mean_ns)
		*mean_ns = options.duration;
	return err;
}

int empty_run_without_packet(int fd)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return bpf_prog_test_run_opts(fd, &options);
}
