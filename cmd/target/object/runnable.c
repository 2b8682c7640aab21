// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/runnable.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fnmatch.h>

/*
 * Not here: tracing and struct_ops programs, whose test run calls something else, and
 * lwt_seg6local, whose test run lacks the state that its helpers use.
 */
static const struct runnable runnables[] = {
	{ BPF_PROG_TYPE_XDP, INPUT_XDP, true, CONTEXT_XDP, .layer = LAYER_WIRE },
	{ BPF_PROG_TYPE_SCHED_CLS, INPUT_SKB, true, CONTEXT_SKB, .layer = LAYER_LINK },
	{ BPF_PROG_TYPE_SCHED_ACT, INPUT_SKB, true, CONTEXT_SKB, .layer = LAYER_LINK },
	{ BPF_PROG_TYPE_SOCKET_FILTER, INPUT_SKB_L3, true, CONTEXT_SKB, LAYER_IP,
	  .socket = "ip_socket" },
	{ BPF_PROG_TYPE_SOCKET_FILTER, INPUT_SKB_L3, true, CONTEXT_SKB, LAYER_UDP,
	  .socket = "udp_socket" },
	{ BPF_PROG_TYPE_SOCKET_FILTER, INPUT_SKB_L3, true, CONTEXT_SKB, LAYER_TCP,
	  .socket = "tcp_socket" },
	/*
	 * A raw packet socket shows the Ethernet header, which a test run leaves on only for tc. A
	 * tc program may do all that a socket filter may, so the filter runs as one.
	 */
	{ BPF_PROG_TYPE_SOCKET_FILTER, INPUT_SKB, true, CONTEXT_SKB, LAYER_LINK,
	  .runs_as = BPF_PROG_TYPE_SCHED_CLS },
	{ BPF_PROG_TYPE_CGROUP_SKB, INPUT_SKB_L3, true, CONTEXT_SKB, .layer = LAYER_IP },
	{ BPF_PROG_TYPE_LWT_IN, INPUT_SKB_L3, true, CONTEXT_SKB, .layer = LAYER_IP },
	{ BPF_PROG_TYPE_LWT_OUT, INPUT_SKB_L3, true, CONTEXT_SKB, .layer = LAYER_IP },
	{ BPF_PROG_TYPE_LWT_XMIT, INPUT_SKB_L3, true, CONTEXT_SKB, .layer = LAYER_IP },
	{ BPF_PROG_TYPE_FLOW_DISSECTOR, INPUT_READ_ONLY, true, .context = CONTEXT_FLOW_KEYS },
	{ PROG_TYPE_NETFILTER, INPUT_READ_ONLY, true, CONTEXT_NETFILTER, .layer = LAYER_IP },
	{ BPF_PROG_TYPE_SK_LOOKUP, INPUT_CONTEXT, true, .context = CONTEXT_SK_LOOKUP },
	{ BPF_PROG_TYPE_RAW_TRACEPOINT, INPUT_CONTEXT, false, .context = CONTEXT_RAW_TRACEPOINT },
	{ BPF_PROG_TYPE_SYSCALL, INPUT_CONTEXT, false, .context = CONTEXT_SYSCALL },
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

static const struct runnable *find_runnable(enum bpf_prog_type type, const struct prog_type *chosen)
{
	for (const struct runnable *at = runnables; at < runnables + ARRAY_SIZE(runnables); at++) {
		if (at->type == type && (!at->socket || !strcmp(at->socket, chosen->name ?: "")))
			return at;
	}
	return NULL;
}

const struct runnable *runnable_of(const struct bpf_program *program,
				   const struct prog_type *chosen)
{
	enum bpf_attach_type attach_type = bpf_program__expected_attach_type(program);

	if (attach_type == BPF_XDP_DEVMAP || attach_type == BPF_XDP_CPUMAP)
		return NULL;
	return find_runnable(bpf_program__type(program), chosen);
}

static bool calls_helper(const struct bpf_insn *insn, enum bpf_func_id id)
{
	return insn->code == (BPF_JMP | BPF_CALL) && !insn->src_reg && insn->imm == (int)id;
}

static bool is_packet_load(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_LD && BPF_MODE(insn->code) != BPF_IMM;
}

/* A negative offset counts from SKF_NET_OFF or SKF_LL_OFF. */
static bool loads_from_header(const struct bpf_insn *insn)
{
	return (is_packet_load(insn) && insn->imm < 0) ||
	       calls_helper(insn, BPF_FUNC_skb_load_bytes_relative);
}

/* A kernel function may be bpf_dynptr_from_skb(). */
static bool loads_from_data(const struct bpf_insn *insn)
{
	return (is_packet_load(insn) && insn->imm >= 0) ||
	       calls_helper(insn, BPF_FUNC_skb_load_bytes) ||
	       (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_KFUNC_CALL);
}

static bool has_insn(const struct bpf_object *object, bool (*matches)(const struct bpf_insn *))
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
	{
		for (size_t i = 0;
		     bpf_program__fd(program) >= 0 && i < bpf_program__insn_cnt(program); i++) {
			if (matches(&bpf_program__insns(program)[i]))
				return true;
		}
	}
	return false;
}

int runnable_check_socket(const struct bpf_object *object, const char *path,
			  const struct prog_type *chosen, struct notes *notes)
{
	const struct runnable *runnable = find_runnable(BPF_PROG_TYPE_SOCKET_FILTER, chosen);

	if (runnable->layer > LAYER_IP && has_insn(object, loads_from_header))
		return log_err(
			-EOPNOTSUPP,
			"%s reads relative to the IP header, which a test run for a %s lacks; try 'type ip_socket'",
			path, runnable->socket);
	if (!runnable->socket && strcmp(chosen->name ?: "", "raw_socket") != 0 &&
	    has_insn(object, loads_from_data))
		notes_add(
			notes, NOTE_DEFAULT_TYPE,
			"the filter sees the Ethernet header first, as on a raw packet socket; say which with 'type raw_socket', ip_socket, udp_socket or tcp_socket");
	return 0;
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
		for (const struct helper *at = helpers; at < helpers + ARRAY_SIZE(helpers); at++) {
			if (!calls_helper(&insns[i], at->id))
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
