// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/attach_info.h"

#include <fnmatch.h>

#include "base/text.h"

const char *attachment_kind_name(enum attachment_kind kind)
{
	static const char *const names[AT_KINDS] = {
		[AT_XDP] = "xdp",
		[AT_TC] = "tc",
		[AT_TCX] = "tcx",
		[AT_NETKIT] = "netkit",
		[AT_CGROUP] = "cgroup",
		[AT_TRACEPOINT] = "tracepoint",
		[AT_RAW_TRACEPOINT] = "raw_tracepoint",
		[AT_KPROBE] = "kprobe",
		[AT_KRETPROBE] = "kretprobe",
		[AT_UPROBE] = "uprobe",
		[AT_URETPROBE] = "uretprobe",
		[AT_FENTRY] = "fentry",
		[AT_FEXIT] = "fexit",
		[AT_FMOD_RET] = "fmod_ret",
		[AT_LSM] = "lsm",
		[AT_FREPLACE] = "freplace",
		[AT_STRUCT_OPS] = "struct_ops",
		[AT_PROG_ARRAY] = "prog_array",
		[AT_PERF_EVENT] = "perf_event",
		[AT_ITER] = "iter",
		[AT_NETNS] = "netns",
		[AT_NETFILTER] = "netfilter",
		[AT_SOCKMAP] = "sockmap",
		[AT_LINK] = "link",
	};

	return names[kind];
}

enum attachment_kind attachment_entry_kind(enum attachment_kind kind)
{
	return kind == AT_KRETPROBE || kind == AT_URETPROBE || kind == AT_FEXIT ? kind - 1 : kind;
}

bool attachment_is_tracepoint(const struct attachment *attachment, const char *pattern)
{
	return (attachment->kind == AT_TRACEPOINT || attachment->kind == AT_RAW_TRACEPOINT) &&
	       attachment->where && !fnmatch(pattern, attachment->where, 0);
}

bool attachment_traces_syscalls(const struct attachment *attachment)
{
	return attachment_is_tracepoint(attachment, "sys_e*");
}

/* The name of a function may not be there yet, so it counts only where no number tells the hook. */
int attachment_compare_hooks(const void *left, const void *right)
{
	const struct attachment *a = left;
	const struct attachment *b = right;
	enum attachment_kind kind = attachment_entry_kind(a->kind);
	bool by_number = a->index && kind > AT_RAW_TRACEPOINT &&
			 (a->object || (a->multi && kind == AT_KPROBE));

	return COMPARE(kind, attachment_entry_kind(b->kind)) ?: COMPARE(a->object, b->object) ?:
	       COMPARE(a->index, b->index) ?: COMPARE(a->pid, b->pid) ?:
	       (by_number ? 0 : strcmp(a->where ?: "", b->where ?: ""));
}

int attachment_compare_progs(const void *left, const void *right)
{
	return COMPARE(((const struct attachment *)left)->prog_id,
		       ((const struct attachment *)right)->prog_id);
}

bool attach_info_has_costly_hook(const struct attach_info *attach_info)
{
	vec_for(attachment, &attach_info->attachments) {
		if ((attachment->kind >= AT_TRACEPOINT && attachment->kind <= AT_LSM) ||
		    attachment->kind == AT_PERF_EVENT)
			return true;
	}
	return false;
}

char *attach_info_summary(const struct attach_info *attach_info, size_t most)
{
	const struct attachments *all = &attach_info->attachments;
	AUTO_FREE char *list = NULL;

	if (!all->count)
		return xstrdup(attach_info->hidden || !attach_info->located ? "unknown"
									    : "nowhere");
	for (size_t i = 0; i < all->count && i < most; i++) {
		text_append(&list, ", ", attachment_kind_name(all->items[i].kind));
		if (all->items[i].where)
			text_append(&list, " ", all->items[i].where);
	}
	return all->count > most ? xasprintf("%s and %zu more", list, all->count - most)
				 : take_ptr(list);
}

void attachment_clear(struct attachment *attachment)
{
	free(attachment->where);
	free(attachment->file);
}

void attachments_clear(struct attachments *attachments)
{
	vec_for(attachment, attachments)
		attachment_clear(attachment);
	vec_free(attachments);
}

void attach_info_clear(struct attach_info *attach_info)
{
	free(attach_info->owner.cgroup);
	attachments_clear(&attach_info->attachments);
	vec_free(&attach_info->maps);
}

void attach_info_free(void *attach_info)
{
	attach_info_clear(attach_info);
	free(attach_info);
}

const struct target_kind owner_kind = { .name = "owner", .code = CODE_BPF, .is_sum = true };
