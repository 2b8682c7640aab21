// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the hook's nodes, each of one thread, to a call tree. */
#include <math.h>

#include "method/patch/state.h"

/* The formats recurse. Deeper calls stay in the total of the last level. */
#define MAX_DEPTH 512

struct node {
	__u32 at;
	__u32 parent;
	__u32 func;
	__u64 calls;
	__u64 total_ns;
	__u64 self_ns;
};

struct nodes {
	struct node *items;
	size_t count;
	size_t room;
};

static int compare_nodes(const void *left, const void *right)
{
	return COMPARE(((const struct node *)left)->parent, ((const struct node *)right)->parent);
}

/* Where only some calls were timed, the others are taken to be like them. */
static __u64 all_calls_ns(const struct patcher *self, const struct hook_cell *cell, __s64 ticks)
{
	double ns = fmax(patcher_ns(self, ticks), 0);

	if (patcher_settings(self)->flags & HOOK_SKIPS && cell->count)
		ns *= (double)cell->runs / (double)cell->count;
	return (__u64)fmin(round(ns), 0x1p62);
}

/*
 * Returns the children's total. While a coroutine is suspended, the calls that run are in its total
 * too, so the tree is summed from self times wherever it has every call.
 */
static __u64 add_children(struct call_tree *tree, struct call_node *parent,
			  const struct patcher *self, const struct nodes *nodes, __u32 at,
			  unsigned int depth)
{
	bool is_whole = depth + 1 < MAX_DEPTH && !self->memory.shared->is_tree_partial &&
			!(patcher_settings(self)->flags & HOOK_SKIPS);
	__u64 all_ns = 0;

	for (size_t i = vec_lower_bound(node, nodes, node->parent < at);
	     depth < MAX_DEPTH && i < nodes->count && nodes->items[i].parent == at; i++) {
		const struct node *node = &nodes->items[i];
		struct call_node *child = call_tree_enter(
			tree, parent, CALL_FUNC, self->patches.funcs.items[node->func].target->name,
			(struct sample_sum){});
		__u64 below_ns = add_children(tree, child, self, nodes, node->at, depth + 1);
		__u64 ns = is_whole ? node->self_ns + below_ns : node->total_ns;

		child->calls += node->calls;
		child->total.value += ns;
		all_ns += ns;
	}
	return all_ns;
}

void patch_add_tree(struct call_tree *tree, const struct patcher *self,
		    const struct hooked_process *process)
{
	const struct hook_memory *memory = &self->memory;
	struct nodes nodes = {};
	struct hook_cell cell;

	vec_for(chunk, &process->chunks) {
		__u32 at = hook_memory_chunk_at(memory, chunk->index);

		for (__u32 left = hook_memory_cell_count(memory, chunk->index); left--;
		     at += sizeof(cell)) {
			if (hook_memory_cell(memory, at, &cell) && cell.kind == CELL_NODE)
				*vec_push(&nodes) = (struct node){
					at,
					(__u32)cell.key,
					cell.func,
					cell.runs,
					all_calls_ns(self, &cell, cell.net),
					all_calls_ns(self, &cell,
						     (__s64)((__u64)cell.net - cell.callees))
				};
		}
	}
	vec_sort(&nodes, compare_nodes);
	add_children(tree, &tree->root, self, &nodes, 0, 0);
	vec_free(&nodes);
}
