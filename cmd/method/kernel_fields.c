// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/kernel_fields.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/dimensions.h"
#include "host/processes.h"
#include "method/trials.h"
#include "target/prog/select.h"

/*
 * The bits of preempt_count for a softirq that is being served, a hard interrupt and an NMI. Code
 * that merely disables softirqs, as a test run does, counts in other bits. Kernels that have
 * local_interrupt_disable() count that in bits 16 to 23, and have moved the interrupts up.
 */
#define INTERRUPT_BITS 0x00ff0100
#define MOVED_INTERRUPT_BITS 0x7f000100

DEFINE_CLEANUP(struct btf *, btf__free)

/* The offset of a member, which may lie in an unnamed struct or union; or -1. `size` may be 0. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel's types are nested
static long find_member(const struct btf *btf, int id, const char *name, size_t size)
{
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (__u32 i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;
		long offset = btf_member_bit_offset(type, i) / CHAR_BIT;
		long inner =
			member->name_off ? -1 : find_member(btf, (int)member->type, name, size);

		if (inner >= 0)
			return offset + inner;
		if (!strcmp(btf__name_by_offset(btf, member->name_off), name) &&
		    (!size || btf__resolve_size(btf, member->type) == (__s64)size) &&
		    !btf_member_bitfield_size(type, i))
			return offset;
	}
	return -1;
}

static long find_field(const struct btf *btf, const char *type, const char *name, size_t size)
{
	return btf ? find_member(btf, btf__find_by_name_kind(btf, type, BTF_KIND_STRUCT), name,
				 size)
		   : -1;
}

__u32 task_field_offset(const char *name, size_t size)
{
	AUTO(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	long offset = find_field(btf, "task_struct", name, size);

	return offset > 0 ? offset : 0;
}

__u32 thread_field_offset(const char *name, size_t size)
{
	AUTO(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	long thread = find_field(btf, "task_struct", "thread", 0);
	long offset = find_field(btf, "thread_struct", name, size);

	return thread > 0 && offset >= 0 ? thread + offset : 0;
}

void task_access_find_namespace(struct task_access *task)
{
	struct stat pid_ns;

	if (!stat("/proc/self/ns/pid", &pid_ns) && pid_ns.st_ino != INITIAL_PID_NS) {
		task->pid_ns_dev = pid_ns.st_dev;
		task->pid_ns_inode = pid_ns.st_ino;
	}
}

/* The verifier finds a variable's address only in a kernel with CONFIG_KALLSYMS_ALL. */
static bool can_reach_variable(int btf_id)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_DW, .src_reg = BPF_PSEUDO_BTF_ID, .imm = btf_id },
		{},
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	AUTO_CLOSE int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, PROG_OWN_PREFIX "try",
					  "Dual BSD/GPL", code, ARRAY_SIZE(code), NULL);

	return fd >= 0;
}

/* arm64 keeps it in the task. x86-64 has a per-CPU variable, from 6.2 to 6.14 inside pcpu_hot. */
static const char *find_preempt_count(const struct btf *btf, struct task_access *task)
{
	long offset = find_field(btf, "thread_info", "preempt_count", 0);
	int variable = 0;

	if (find_field(btf, "task_struct", "softirq_disable_cnt", 0) >= 0)
		return "bpfprof cannot tell a softirq from a process on a PREEMPT_RT kernel; try 'method sample'";
	if (offset < 0 || find_field(btf, "task_struct", "thread_info", 0) != 0) {
		offset = find_field(btf, "pcpu_hot", "preempt_count", 0);
		variable = btf__find_by_name_kind(btf, offset < 0 ? "__preempt_count" : "pcpu_hot",
						  BTF_KIND_VAR);
		if (variable <= 0 || !can_reach_variable(variable))
			return "this kernel does not show BPF whether a run is in an interrupt, which takes CONFIG_KALLSYMS_ALL and per-CPU variables in BTF; try 'method sample'";
	}
	task->preempt_offset = offset < 0 ? 0 : offset;
	task->preempt_btf_id = variable;
	task->interrupt_mask =
		btf__find_by_name_kind(btf, "local_interrupt_disable_state", BTF_KIND_VAR) > 0
			? MOVED_INTERRUPT_BITS
			: INTERRUPT_BITS;
	return NULL;
}

const char *task_access_find_fields(struct task_access *task, bool interrupts)
{
	AUTO(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	long leader = find_field(btf, "task_struct", "group_leader", sizeof(void *));
	long comm = find_field(btf, "task_struct", "comm", 0);

	if (leader > 0 && comm > 0 && kernel_has_helper(BPF_FUNC_get_current_task_btf)) {
		task->leader_offset = leader;
		task->comm_offset = comm;
	}
	if (!interrupts)
		return NULL;
	if (!btf)
		return "without BTF the kernel does not show whether a run is in an interrupt; try 'method sample'";
	return find_preempt_count(btf, task);
}

const char *device_access_find_fields(struct device_access *device)
{
	AUTO(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	long queue = find_field(btf, "xdp_buff", "rxq", sizeof(void *));
	long in_queue = find_field(btf, "xdp_rxq_info", "dev", sizeof(void *));
	long in_skb = find_field(btf, "sk_buff", "dev", sizeof(void *));
	long index = find_field(btf, "net_device", "ifindex", sizeof(int));

	if (queue < 0 || in_queue < 0 || in_skb < 0 || index < 0)
		return "without BTF the kernel does not show a packet's interface";
	if (!kernel_has_helper(BPF_FUNC_probe_read_kernel))
		return "lockdown keeps BPF from reading a packet's interface";
	*device = (struct device_access){ queue, in_queue, in_skb, index };
	return NULL;
}

/* Linux 6.7 renamed an inode's times, and 6.11 split each in two. */
static void find_modified(const struct btf *btf, long *seconds, long *nanoseconds)
{
	*seconds = MAX(find_field(btf, "inode", "i_mtime", 0),
		       find_field(btf, "inode", "__i_mtime", 0));
	*nanoseconds = *seconds + (long)sizeof(__s64);
	if (*seconds >= 0)
		return;
	*seconds = find_field(btf, "inode", "i_mtime_sec", 0);
	*nanoseconds = find_field(btf, "inode", "i_mtime_nsec", 0);
}

void file_access_find_fields(struct file_access *access)
{
	AUTO(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	long start = find_field(btf, "vm_area_struct", "vm_start", sizeof(long));
	long page = find_field(btf, "vm_area_struct", "vm_pgoff", sizeof(long));
	long file = find_field(btf, "vm_area_struct", "vm_file", sizeof(void *));
	long inode = find_field(btf, "file", "f_inode", sizeof(void *));
	long super = find_field(btf, "inode", "i_sb", sizeof(void *));
	long number = find_field(btf, "inode", "i_ino", sizeof(long));
	long seconds, nanoseconds;

	find_modified(btf, &seconds, &nanoseconds);
	if ((start | page | file | inode | super | number | seconds | nanoseconds) >= 0 &&
	    kernel_has_helper(BPF_FUNC_find_vma))
		*access = (struct file_access){ start,	page,	 file,	      inode,	    super,
						number, seconds, nanoseconds, getpagesize() };
}

void task_note_namespace(struct series *series, enum dimension by)
{
	struct task_access task = {};

	vec_for(slice, &series->by[by]) {
		if (slice->key == SLICE_OTHER && by != BY_CGROUP)
			task_access_find_namespace(&task);
	}
	if (task.pid_ns_inode)
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"bpfprof is in a pid namespace, so %s has the tasks of other namespaces in (other); run it in the initial one",
			dimensions[by].keyword);
}
