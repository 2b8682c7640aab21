// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/calltree.h"

#include <math.h>
#include <stdint.h>
#include <sys/param.h>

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

struct call_node *call_tree_enter(struct call_tree *tree, struct call_node *parent,
				  enum call_kind kind, const char *name, struct sample_sum sum)
{
	return call_enter(parent,
			  (struct call_site){ kind, names_intern(&tree->names, name), NULL }, sum);
}

void call_enter_wait(struct call_node *parent, enum call_kind kind, struct sample_sum sum)
{
	static const char *const names[] = {
		[CALL_BLOCKED] = "[blocked]", [CALL_PREEMPTED] = "[preempted]"
	};

	call_enter(parent, (struct call_site){ kind, names[kind], NULL }, sum);
}

/* Gives `into` the totals of `from`, each at least the sum of its children's. */
static struct sample_sum add_node(struct call_tree *tree, struct call_node *into,
				  const struct call_node *from)
{
	struct sample_sum sum = {};

	vec_for(child, &from->children) {
		struct call_site site = child->site;

		if (site.name)
			site.name = names_intern(&tree->names, site.name);
		sample_sum_add(
			&sum, add_node(tree, call_enter(into, site, (struct sample_sum){}), child));
	}
	sum.value = MAX(sum.value, from->total.value);
	sum.samples = MAX(sum.samples, from->total.samples);
	sample_sum_add(&into->total, sum);
	into->calls += from->calls;
	return sum;
}

/* Takes each node's own part in `earlier` off `node`, and drops the nodes that are left empty. */
static void subtract_node(struct call_node *node, const struct call_node *earlier)
{
	struct sample_sum own = call_self(node);
	struct sample_sum gone = call_self(earlier);
	size_t kept = 0;

	node->total.value = own.value - MIN(own.value, gone.value);
	node->total.samples = own.samples - MIN(own.samples, gone.samples);
	node->calls -= MIN(node->calls, earlier->calls);
	vec_for(child, &node->children) {
		size_t at = vec_lower_bound(tried, &earlier->children,
					    site_key(&tried->site) < site_key(&child->site));

		if (at < earlier->children.count &&
		    site_key(&earlier->children.items[at].site) == site_key(&child->site))
			subtract_node(child, &earlier->children.items[at]);
		sample_sum_add(&node->total, child->total);
		if (child->total.value || child->calls || child->children.count)
			node->children.items[kept++] = *child;
		else
			call_clear(child);
	}
	node->children.count = kept;
}

void call_tree_add(struct call_tree *into, const struct call_tree *before,
		   const struct call_tree *now)
{
	AUTO(call_clear) struct call_node earlier = {};
	AUTO(call_clear) struct call_node gained = {};

	into->metric = now->metric ?: into->metric;
	into->sampled |= now->sampled;
	/* The copies have their names from one set, so that equal sites have equal keys. */
	add_node(into, &gained, &now->root);
	if (before)
		add_node(into, &earlier, &before->root);
	subtract_node(&gained, &earlier);
	add_node(into, &into->root, &gained);
}

void call_tree_clear(struct call_tree *tree)
{
	call_clear(&tree->root);
	names_clear(&tree->names);
	*tree = (struct call_tree){};
}
