/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whose a loaded program is, where it is attached, and the memory that it takes. */
#pragma once

#include <linux/types.h>
#include <sys/types.h>

#include "base/vec.h"
#include "target/kind.h"

/* All the selected programs of one process. */
extern const struct target_kind owner_kind;

/* Each return probe follows the entry probe whose hook it shares. */
enum attachment_kind {
	AT_XDP,
	AT_TC,
	AT_TCX,
	AT_NETKIT,
	AT_CGROUP,
	AT_TRACEPOINT,
	AT_RAW_TRACEPOINT,
	AT_KPROBE,
	AT_KRETPROBE,
	AT_UPROBE,
	AT_URETPROBE,
	AT_FENTRY,
	AT_FEXIT,
	AT_FMOD_RET,
	AT_LSM,
	AT_FREPLACE,
	AT_STRUCT_OPS,
	AT_PROG_ARRAY,
	AT_PERF_EVENT,
	AT_ITER,
	AT_NETNS,
	AT_NETFILTER,
	AT_SOCKMAP,
	AT_LINK, /* of a type that is newer than this build */
	AT_KINDS,
};

/* The instruction under a uprobe. How the kernel executes it decides what the probe costs. */
enum probed_insn {
	PROBED_UNKNOWN,
	PROBED_STEPPED,
	PROBED_EMULATED,
	PROBED_NOP,
	PROBED_RET,
	PROBED_LANDING_PAD,
	PROBED_NOP5, /* some x86-64 kernels replace the trap with a call */
	PROBED_KINDS,
};

/* The programs that divide the cost of one hook. */
struct sharers {
	__u32 programs; /* at its entry or its return */
	__u32 on_return;
};

/* Those that divide the cost of the slow path of system calls. */
struct syscall_sharers {
	__u32 owners;
	__u32 own_programs; /* of this program's owner */
};

/* It owns its strings. */
struct attachment {
	__u32 prog_id;
	enum attachment_kind kind;
	char *where; /* NULL if the kernel does not tell */

	/* With `where`, these tell one hook from another of its kind. */
	__u64 object; /* a network namespace, a file, a BTF object, a program or a map */
	__u64 index; /* in it: an interface, an offset, a function or a slot */
	pid_t pid; /* the only process that a uprobe is for, where the kernel tells */

	/* One of the many places of one link, which the kernel reaches in another way. */
	bool multi;
	bool unusual; /* a session, or a kprobe that may lie inside a function */
	bool on_pmu; /* a sampling event of the hardware */
	char *file; /* a path by which bpfprof can open a uprobe's file, or NULL */
	enum probed_insn insn;
	bool in_program; /* its function is one of a BPF program */
	__u32 owner; /* owner_id() of its program */
	struct sharers sharers; /* its own program among them */
	struct sharers own_sharers; /* those of them that have the same owner */
	struct syscall_sharers syscall_sharers;
};

struct attachments {
	struct attachment *items;
	size_t count;
	size_t room;
};

struct owner {
	bool known; /* else no process is known to hold it, and `pid` is 0 */
	pid_t pid;
	char comm[17];
	char *cgroup;
	/* Without a process: the directory of its pins, or "", and a number for that, or 0. */
	char pin_dir[128];
	__u32 pin_id;
};

/* It is in every pin_id, and in no pid. */
#define PIN_ID_FLAG (1U << 31)

struct map_size {
	__u32 id;
	__u64 bytes;
};

struct attach_info {
	bool located; /* else the rest is empty */
	struct owner owner;
	struct attachments attachments;
	bool hidden; /* no attachment was found, but there may be one that cannot be seen */
	struct syscall_sharers syscall_sharers; /* at the latest look; 0 if it traces none */
	__u64 code_bytes;
	VEC(struct map_size) maps;
	__u64 memory_bytes; /* of the code and the maps; 0 if some are unknown */
};

static inline const char *owner_name(const struct owner *owner)
{
	return owner->known ? owner->comm : owner->pin_id ? owner->pin_dir : "(none)";
}

/* Tells owners apart. 0 is none. */
static inline __u32 owner_id(const struct owner *owner)
{
	return (__u32)owner->pid ?: owner->pin_id;
}

const char *attachment_kind_name(enum attachment_kind kind);
/* For a return probe, the kind of its entry probe; else `kind` itself. */
enum attachment_kind attachment_entry_kind(enum attachment_kind kind);
/* Whether it is a tracepoint, raw or not, with such a name. */
bool attachment_is_tracepoint(const struct attachment *attachment, const char *pattern);
bool attachment_traces_syscalls(const struct attachment *attachment);
/* Comparisons for sorting. By the first, a return probe is equal to its entry probe. */
int attachment_compare_hooks(const void *left, const void *right);
int attachment_compare_progs(const void *left, const void *right);
/* Whether it has a hook that can cost far more than a plain call, as a network hook cannot. */
bool attach_info_has_costly_hook(const struct attach_info *attach_info);
/* "uprobe /bin/app:parse and 2 more", "nowhere" or "unknown". The caller frees it. */
char *attach_info_summary(const struct attach_info *attach_info, size_t most);

void attachment_clear(struct attachment *attachment);
void attachments_clear(struct attachments *attachments);
void attach_info_clear(struct attach_info *attach_info);
/* For a target whose `detail` is its attach_info. */
void attach_info_free(void *attach_info);
