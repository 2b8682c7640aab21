/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The key of by_caller: the file that holds the return address, and the offset in it. */
#pragma once

#include "uprobe/thread.h"

struct caller_search {
	struct user_caller caller;
	__u64 file;
	__u64 offset;
};

static __always_inline __u64 word_at(__u64 structure, __u32 offset)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)structure + offset);
	return word;
}

static long identify_file(void *task, void *mapping, struct caller_search *search)
{
	const volatile struct file_access *access = &store_settings.file;
	__u64 vma = (__u64)mapping;
	__u64 file = word_at(vma, access->file_in_vma);
	__u64 inode;

	if (!file)
		return 0;
	inode = word_at(file, access->inode_in_file);
	search->caller.seconds = word_at(inode, access->seconds_in_inode);
	search->caller.nanoseconds = (__u32)word_at(inode, access->nanoseconds_in_inode);
	search->file = mix(word_at(inode, access->super_in_inode)) +
		       word_at(inode, access->number_in_inode);
	search->offset += word_at(vma, access->page_in_vma) * access->page_size -
			  word_at(vma, access->start_in_vma);
	return 0;
}

/*
 * A build that is copied over a file keeps its inode, so the key also has the file's time and the
 * call instruction. bpf_find_vma() fails while another thread changes the mappings. The process and
 * the address then stand in, and user space joins the keys that come to one name.
 */
static __noinline __s64 user_caller_key(const void *regs, const struct arg_place *place,
					struct thread *thread)
{
	struct caller_search search = { .file = thread->process };
	__u64 words[4];

	if (!place_read(regs, place, &search.offset))
		return SLICE_UNKNOWN;
	search.caller.address = search.offset &= USER_ADDRESS_MASK;
	if (store_settings.file.file_in_vma)
		bpf_find_vma(bpf_get_current_task_btf(), search.offset - 1, identify_file, &search,
			     0);
	thread->return_address = search.caller;
	words[0] = search.file;
	words[1] = search.offset;
	words[2] = search.caller.seconds << 32 ^ search.caller.nanoseconds;
	bpf_probe_read_user(&words[3], sizeof(words[3]),
			    (void *)search.caller.address - sizeof(words[3]));
	return hashed_key(words, 4);
}

static __always_inline void describe_caller_key(const struct run_keys *run,
						const struct thread *thread)
{
	struct key_detail *detail = DETAIL_RESERVE(run, BY_CALLER, caller);

	if (!detail)
		return;
	detail->caller = thread->return_address;
	bpf_ringbuf_submit(detail, 0);
}
