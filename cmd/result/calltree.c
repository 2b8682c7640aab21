// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/calltree.h"

#include <math.h>
#include <stdint.h>

static uintptr_t site_key(const struct call_site *site)
{
	return site->line ? (uintptr_t)site->line : (uintptr_t)site->name;
}

struct call_node *call_enter(struct call_node *parent, struct call_site site, struct sample_sum sum)
{
	size_t low =
		vec_lower_bound(node, &parent->children, site_key(&node->site) < site_key(&site));
	size_t count = parent->children.count;
	struct call_node *child;

	if (low == count || site_key(&parent->children.items[low].site) != site_key(&site)) {
		vec_push(&parent->children);
		child = &parent->children.items[low];
		memmove(child + 1, child, (count - low) * sizeof(*child));
		*child = (struct call_node){ .site = site };
	}
	child = &parent->children.items[low];
	sample_sum_add(&child->total, sum);
	return child;
}

struct call_node *call_enter_frames(struct call_node *parent, const struct inline_frame *frames,
				    struct sample_sum sum)
{
	if (!frames)
		return parent;
	return call_enter(call_enter_frames(parent, frames->caller, sum),
			  (struct call_site){ CALL_FUNC, frames->name, NULL }, sum);
}

struct sample_sum call_self(const struct call_node *node)
{
	struct sample_sum self = node->total;

	vec_for(child, &node->children) {
		self.value -= child->total.value;
		self.samples -= child->total.samples;
		self.old -= child->total.old;
	}
	return self;
}

/* Each node's own part is rounded, so that a parent stays the sum of its parts. */
static struct sample_sum merge_node(struct call_node *into, const struct call_node *from,
				    double scale)
{
	struct sample_sum added = call_self(from);

	added.value = llround((double)added.value * scale);
	vec_for(child, &from->children)
		sample_sum_add(&added,
			       merge_node(call_enter(into, child->site, (struct sample_sum){}),
					  child, scale));
	sample_sum_add(&into->total, added);
	return added;
}

void call_merge(struct call_node *into, const struct call_node *from, double scale)
{
	merge_node(into, from, scale);
}

static int compare_nodes(const void *a, const void *b)
{
	const struct call_site *left = &((const struct call_node *)a)->site;
	const struct call_site *right = &((const struct call_node *)b)->site;

	if (!left->line || !right->line)
		return COMPARE(!left->line, !right->line)
			       ?: strcmp(left->name ?: "", right->name ?: "");
	return strcmp(left->line->file ?: "", right->line->file ?: "")
		       ?: COMPARE(left->line->number, right->line->number);
}

void call_sort(struct call_node *node)
{
	vec_sort(&node->children, compare_nodes);
	vec_for(child, &node->children)
		call_sort(child);
}

void call_clear(struct call_node *node)
{
	vec_for(child, &node->children)
		call_clear(child);
	vec_free(&node->children);
	*node = (struct call_node){};
}
