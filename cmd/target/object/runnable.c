// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/runnable.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fnmatch.h>

/* From Linux 6.4. */
#define TYPE_NETFILTER ((enum bpf_prog_type)32)
#define ATTACH_NETFILTER ((enum bpf_attach_type)45)

/*
 * Not here: tracing and struct_ops programs, whose test run calls something else, and
 * lwt_seg6local, whose test run lacks the state that its helpers use.
 */
static const struct runnable runnables[] = {
	{ BPF_PROG_TYPE_XDP, INPUT_XDP, true },
	{ BPF_PROG_TYPE_SCHED_CLS, INPUT_SKB, true },
	{ BPF_PROG_TYPE_SCHED_ACT, INPUT_SKB, true },
	{ BPF_PROG_TYPE_SOCKET_FILTER, INPUT_SKB_L3, true },
	{ BPF_PROG_TYPE_CGROUP_SKB, INPUT_SKB_L3, true },
	{ BPF_PROG_TYPE_LWT_IN, INPUT_SKB_L3, true },
	{ BPF_PROG_TYPE_LWT_OUT, INPUT_SKB_L3, true },
	{ BPF_PROG_TYPE_LWT_XMIT, INPUT_SKB_L3, true },
	{ BPF_PROG_TYPE_FLOW_DISSECTOR, INPUT_READ_ONLY, true },
	{ TYPE_NETFILTER, INPUT_READ_ONLY, true },
	{ BPF_PROG_TYPE_SK_LOOKUP, INPUT_CONTEXT, true },
	{ BPF_PROG_TYPE_RAW_TRACEPOINT, INPUT_CONTEXT, false },
	{ BPF_PROG_TYPE_SYSCALL, INPUT_CONTEXT, false },
};

static const struct {
	const char *prefix;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
} sections[] = {
	{ "xdp", BPF_PROG_TYPE_XDP, BPF_XDP },
	{ "tc/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "tc_", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "tcx/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "netkit/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "classifier", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "action", BPF_PROG_TYPE_SCHED_ACT, 0 },
	{ "socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "netfilter", TYPE_NETFILTER, ATTACH_NETFILTER },
};

#define SIGNALS "can signal a process"
#define PRINTS \
	"the program can print to the machine's trace buffer, and overwrite what others put there"

/* One without a note is refused. */
static const struct helper {
	enum bpf_func_id id;
	const char *name;
	enum note_id note;
	const char *effect;
} helpers[] = {
	{ BPF_FUNC_sys_bpf, "bpf_sys_bpf", NOTE_NONE,
	  "can change the machine's maps and programs" },
	{ BPF_FUNC_sys_close, "bpf_sys_close", NOTE_NONE, "closes bpfprof's own descriptors" },
	{ BPF_FUNC_probe_write_user, "bpf_probe_write_user", NOTE_NONE,
	  "writes to bpfprof's own memory" },
	{ BPF_FUNC_send_signal, "bpf_send_signal", NOTE_NONE, SIGNALS },
	{ BPF_FUNC_send_signal_thread, "bpf_send_signal_thread", NOTE_NONE, SIGNALS },
	/* It follows the packet's route, and a test packet has none. */
	{ BPF_FUNC_lwt_push_encap, "bpf_lwt_push_encap", NOTE_NONE,
	  "crashes some kernels in a test run" },
	{ BPF_FUNC_trace_printk, NULL, NOTE_PRINTS, PRINTS },
	{ BPF_FUNC_trace_vprintk, NULL, NOTE_PRINTS, PRINTS },
};

static const struct {
	const char *glob;
	const char *effect;
} kfuncs[] = {
	{ "bpf_send_signal_task", SIGNALS },
	{ "crash_kexec", "crashes the machine" },
	{ "scx_bpf_*", "acts on the machine's scheduler" },
	{ "hid_bpf_*", "acts on the machine's input devices" },
};

void runnable_guess_type(struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	for (size_t i = 0; !bpf_program__type(program) && i < ARRAY_SIZE(sections); i++) {
		if (strncmp(section, sections[i].prefix, strlen(sections[i].prefix)) != 0)
			continue;
		bpf_program__set_type(program, sections[i].type);
		bpf_program__set_expected_attach_type(program, sections[i].attach_type);
	}
}

const struct runnable *runnable_of(const struct bpf_program *program)
{
	enum bpf_attach_type attach_type = bpf_program__expected_attach_type(program);

	if (attach_type == BPF_XDP_DEVMAP || attach_type == BPF_XDP_CPUMAP)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(runnables); i++) {
		if (runnables[i].type == bpf_program__type(program))
			return &runnables[i];
	}
	return NULL;
}

static int refuse(const char *path, const char *name, const char *effect)
{
	return log_err(
		-EPERM,
		"%s is not run: it calls %s, which %s; build it without that call, or measure it in place with 'prog profile'",
		path, name, effect);
}

/* Once a program is loaded, its instructions include those of its subprograms. */
static int check_program(const struct bpf_program *program, const char *path, struct notes *notes)
{
	const struct bpf_insn *insns = bpf_program__insns(program);

	for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
		if (insns[i].code != (BPF_JMP | BPF_CALL) || insns[i].src_reg)
			continue;
		for (const struct helper *at = helpers; at < helpers + ARRAY_SIZE(helpers); at++) {
			if (insns[i].imm != (int)at->id)
				continue;
			if (!at->note)
				return refuse(path, at->name, at->effect);
			notes_add(notes, at->note, "%s", at->effect);
		}
	}
	return 0;
}

/* An object's BTF declares each kernel function that any of its programs calls. */
int runnable_check_kfuncs(const struct bpf_object *object, const char *path)
{
	const struct btf *btf = bpf_object__btf(object);

	for (__u32 id = 1; btf && id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		const char *name = btf__name_by_offset(btf, type->name_off) ?: "";

		for (size_t i = 0; btf_is_func(type) && i < ARRAY_SIZE(kfuncs); i++) {
			if (!fnmatch(kfuncs[i].glob, name, 0))
				return refuse(path, name, kfuncs[i].effect);
		}
	}
	return 0;
}

int runnable_check_helpers(const struct bpf_object *object, const char *path, struct notes *notes)
{
	struct bpf_program *program;
	int err = 0;

	bpf_object__for_each_program(program, object)
	{
		if (!err && bpf_program__fd(program) >= 0)
			err = check_program(program, path, notes);
	}
	return err;
}
