// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/attachment/sharers.h"

typedef int comparison(const void *left, const void *right);

static int compare_owners(const void *a, const void *b)
{
	return COMPARE(((const struct attachment *)a)->owner,
		       ((const struct attachment *)b)->owner);
}

static int compare_hooks_and_owners(const void *a, const void *b)
{
	return attachment_compare_hooks(a, b) ?: compare_owners(a, b);
}

static int compare_owners_and_progs(const void *a, const void *b)
{
	return compare_owners(a, b) ?: attachment_compare_progs(a, b);
}

/* Where the attachments that are equal to `first` end. */
static struct attachment *end_of_equals(const struct attachments *all, struct attachment *first,
					comparison *compare)
{
	struct attachment *end = first;

	while (end < all->items + all->count && !compare(first, end))
		end++;
	return end;
}

/* Programs that are only reached through a plain call have no hook to divide. */
static void find_owners(struct attachments *all, struct prog_scan *scan)
{
	struct owner owner = {};
	__u32 known_id = 0;

	vec_sort(all, attachment_compare_progs);
	vec_for(each, all) {
		if (each->kind < AT_TRACEPOINT || each->kind > AT_FEXIT)
			continue;
		if (each->prog_id != known_id)
			owner = prog_scan_owner(scan, each->prog_id, true);
		known_id = each->prog_id;
		each->owner = owner_id(&owner);
	}
}

static void count_on_hooks(struct attachments *all, bool of_one_owner)
{
	comparison *compare = of_one_owner ? compare_hooks_and_owners : attachment_compare_hooks;

	for (struct attachment *first = all->items, *end; first < all->items + all->count;
	     first = end) {
		struct sharers sharers = {};

		end = end_of_equals(all, first, compare);
		for (const struct attachment *each = first; each < end; each++) {
			sharers.programs++;
			sharers.on_return += attachment_entry_kind(each->kind) != each->kind;
		}
		for (struct attachment *each = first; each < end; each++)
			*(of_one_owner ? &each->own_sharers : &each->sharers) = sharers;
	}
}

/* Whichever calls they trace, they all make the kernel take the same slow path. */
static void count_on_syscalls(struct attachments *all)
{
	__u32 owners = 0;

	vec_sort(all, compare_owners_and_progs);
	for (struct attachment *first = all->items, *end; first < all->items + all->count;
	     first = end) {
		__u32 programs = 0, last_id = 0;

		end = end_of_equals(all, first, compare_owners);
		for (const struct attachment *each = first; each < end; each++) {
			if (attachment_traces_syscalls(each) && each->prog_id != last_id) {
				last_id = each->prog_id;
				programs++;
			}
		}
		for (struct attachment *each = first; each < end; each++)
			each->syscall_sharers.own_programs = programs;
		owners += programs != 0;
	}
	vec_for(each, all)
		each->syscall_sharers.owners = owners;
}

void sharers_count(struct attachments *all, struct prog_scan *scan)
{
	if (!all->count)
		return;
	find_owners(all, scan);
	vec_sort(all, compare_hooks_and_owners);
	count_on_hooks(all, false);
	count_on_hooks(all, true);
	count_on_syscalls(all);
}
