// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/try.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "fentry_abi.h"
#include "host/caps.h"
#include "method/empty.h"
#include "target/prog/select.h"

#define KERNEL_ENOTSUPP 524
#define NAME PROG_OWN_PREFIX "try"

#define MOVE(dst, value)                                                              \
	{                                                                             \
		.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = (dst), .imm = (value) \
	}
#define RETURN_0                           \
	MOVE(BPF_REG_0, 0),                \
	{                                  \
		.code = BPF_JMP | BPF_EXIT \
	}

int fentry_load(const char *name, enum bpf_attach_type when, const struct bpf_insn *insns,
		size_t count, int target_fd, __u32 btf_id)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = when,
		    .attach_prog_fd = target_fd, .attach_btf_id = btf_id);

	return bpf_prog_load(BPF_PROG_TYPE_TRACING, name, "Dual BSD/GPL", insns, count, &options);
}

static int load_on_empty(const struct bpf_insn *insns, size_t count)
{
	AUTO_CLOSE int target = empty_load(&(struct empty_shape){
		.type = BPF_PROG_TYPE_SOCKET_FILTER, .btf = true, .arg_count = 1 });

	if (target < 0)
		return target;
	return fentry_load(NAME, BPF_TRACE_FEXIT, insns, count, target, EMPTY_ENTRY_BTF_ID);
}

char *fentry_try(void)
{
	static const struct bpf_insn insns[] = { RETURN_0 };
	AUTO_FREE char *missing = caps_missing(NEED_BPF | NEED_PERFMON);
	AUTO_CLOSE int fd = missing ? -EPERM : load_on_empty(insns, ARRAY_SIZE(insns));
	AUTO_CLOSE int link = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);

	if (missing)
		return xasprintf("fentry needs %s; run as root", missing);
	if (link >= 0)
		return NULL;
	if (link == -EPERM || link == -EACCES)
		return xstrdup(
			"this kernel's policy refuses fentry programs; use a machine that allows them");
	if (link == -KERNEL_ENOTSUPP || link == -EOPNOTSUPP)
		return xstrdup(
			"this kernel has no BPF trampolines for its architecture; arm64 needs Linux 6.0");
	return xasprintf(
		"this kernel cannot attach fentry programs (%s); it needs CONFIG_BPF_EVENTS, and net.core.bpf_jit_enable set to 1",
		strerror(-link));
}

static int try_read_value(int events)
{
	const int size = sizeof(struct bpf_perf_event_value);
	const struct bpf_insn insns[] = {
		{ .code = BPF_LD | BPF_DW,
		  .dst_reg = BPF_REG_1,
		  .src_reg = BPF_PSEUDO_MAP_FD,
		  .imm = events },
		{},
		MOVE(BPF_REG_2, 0),
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_3,
		  .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_3, .imm = -size },
		MOVE(BPF_REG_4, size),
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_read_value },
		RETURN_0,
	};

	return load_on_empty(insns, ARRAY_SIZE(insns));
}

char *fentry_try_read_value(void)
{
	AUTO_CLOSE int events = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, NULL, 4, 4, 1, NULL);
	AUTO_CLOSE int fd = events < 0 ? events : try_read_value(events);

	if (fd >= 0)
		return NULL;
	return fentry_try()
		       ?: xstrdup("this kernel refuses the helper in fentry programs; no remedy is needed, since pinned counters take its place");
}

bool fentry_has_read_value(void)
{
	AUTO_FREE char *why_not = fentry_try_read_value();

	return !why_not;
}

bool fentry_has_ret_helper(void)
{
	static const struct bpf_insn insns[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_2,
		  .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_2, .imm = -8 },
		{ .code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_2 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_func_ret },
		RETURN_0,
	};
	AUTO_CLOSE int fd = load_on_empty(insns, ARRAY_SIZE(insns));

	return fd >= 0;
}

/* Trying is what would do the harm, so the version has to decide. */
static bool keeps_tail_call_count(void)
{
	struct utsname system;
	unsigned long major;
	char *rest;

	if (uname(&system))
		return false;
	major = strtoul(system.release, &rest, 10);
	return major > 6 || (major == 6 && *rest == '.' && strtoul(rest + 1, NULL, 10) >= 12);
}

char *fentry_hazard(const struct target *target)
{
	if (target->kind->is_program)
		return NULL;
	/* The unwinder stops at a trampoline's frame, and then uses a null pointer. */
	if (target_prog(target)->uses_throw)
		return xstrdup(
			"its program may use bpf_throw, which can crash the kernel when a subprogram is probed; use 'method sample'");
	if (target_prog_func(target)->makes_tail_calls && !keeps_tail_call_count())
		return xstrdup(
			"it may make tail calls, which can loop for ever under a probe before Linux 6.12; use 'method sample'");
	return NULL;
}

char *fentry_explain(const struct prog *prog, int err)
{
	switch (-err) {
	case ENOENT:
		return xstrdup("it was unloaded before it could be probed");
	case EINTR:
		return xstrdup("the run was ended before it could be probed");
	case EBUSY:
		return xstrdup("an freplace program runs in its place; profile that one");
	case E2BIG:
		return xstrdup("it has all the tracers that the kernel allows; detach some");
	case EMFILE:
	case ENFILE:
		return xstrdup("too many open files; raise the limit (ulimit -n)");
	default:
		if (err == -EINVAL && prog->type == BPF_PROG_TYPE_TRACING)
			return xstrdup(
				"this kernel cannot trace this tracing program; Linux 6.8 and later can, unless it traces another one");
		return xasprintf("the kernel refuses a probe on it (%s); try 'method sample'",
				 strerror(-err));
	}
}

char *fentry_try_target(const struct target *target, __u32 *arg_count)
{
	static const struct bpf_insn read_last_arg[] = {
		{ .code = BPF_LDX | BPF_MEM | BPF_DW,
		  .src_reg = BPF_REG_1,
		  .off = (FENTRY_MAX_ARGS - 1) * sizeof(__u64) },
		RETURN_0,
	};
	const struct prog_func *func = target_prog_func(target);
	const struct prog *prog = target_prog(target);
	AUTO_CLOSE int target_fd = -1;
	AUTO_CLOSE int fd = -1;

	if (!func->btf_id)
		return xstrdup("it has no BTF, which fentry needs; build it with -g");
	if (!prog->jited)
		return xstrdup(
			"it is not JIT-compiled; set net.core.bpf_jit_enable to 1 and load it again");
	if (func->replaced_by)
		return fentry_explain(prog, -EBUSY);
	target_fd = prog_open(prog);
	if (target_fd < 0)
		return fentry_explain(prog, target_fd);
	/*
	 * Where the verifier distrusts a function's BTF, the trampoline saves all five registers.
	 * It looks at the instructions only once it has accepted the target, and answers EACCES to
	 * a bad read.
	 */
	fd = fentry_load(NAME, BPF_TRACE_FENTRY, read_last_arg, ARRAY_SIZE(read_last_arg),
			 target_fd, func->btf_id);
	*arg_count = fd >= 0 ? FENTRY_MAX_ARGS : MIN(func->arg_count, FENTRY_MAX_ARGS);
	return fd >= 0 || fd == -EACCES ? NULL : fentry_explain(prog, fd);
}
