/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sampled or counted stacks, merged from the outermost function inwards. */
#pragma once

#include "base/names.h"
#include "target/source_line.h"

/* Some samples, and the events that they stand for. */
struct sample_sum {
	__u64 value;
	__u64 samples;
	__u64 old; /* in a comparison: the value on the old side */
};

/*
 * A BPF frame is a CALL_FUNC with a CALL_LINE below it, or with inlined functions between. Where a
 * thread was off its CPU, the stack ends in a CALL_BLOCKED or a CALL_PREEMPTED.
 */
enum call_kind {
	CALL_ROOT,
	CALL_FUNC,
	CALL_LINE,
	CALL_KERNEL,
	CALL_BLOCKED,
	CALL_PREEMPTED,
};

/* It has a name or a line. Two sites are the same if that pointer is, and it owns neither. */
struct call_site {
	enum call_kind kind;
	const char *name;
	const struct source_line *line;
};

/* All zeroes is an empty root. */
struct call_node {
	struct call_site site;
	struct sample_sum total; /* with all below it */
	__u64 calls; /* of this node alone, where they are counted */
	VEC(struct call_node) children;
};

/* A tree that owns its names. All zeroes is none, and whoever fills it sets `metric`. */
struct call_tree {
	struct call_node root;
	struct names names;
	const struct metric *metric;
	bool sampled; /* else the values are measured, and `calls` are counted */
};

static inline void sample_sum_add(struct sample_sum *into, struct sample_sum sum)
{
	into->value += sum.value;
	into->samples += sum.samples;
	into->old += sum.old;
}

/* Adds `sum` to a child, which is made if need be. The result moves when a sibling is made. */
struct call_node *call_enter(struct call_node *parent, struct call_site site,
			     struct sample_sum sum);
/* Enters each of the functions in turn, from the outermost one. `frames` may be NULL. */
struct call_node *call_enter_frames(struct call_node *parent, const struct inline_frame *frames,
				    struct sample_sum sum);
/* Adds all of `from`, with its values multiplied by `scale`. */
void call_merge(struct call_node *into, const struct call_node *from, double scale);
/* What fell in the node itself. */
struct sample_sum call_self(const struct call_node *node);
/* Puts children in the order of names and line numbers. The tree then takes no more samples. */
void call_sort(struct call_node *node);
void call_clear(struct call_node *node);

/* call_enter(), with a copy of the name. */
struct call_node *call_tree_enter(struct call_tree *tree, struct call_node *parent,
				  enum call_kind kind, const char *name, struct sample_sum sum);
/* Ends the stack at `parent` in "[blocked]" or "[preempted]". */
void call_enter_wait(struct call_node *parent, enum call_kind kind, struct sample_sum sum);
/*
 * Adds what `now` has gained since `before`, which may be NULL, to `into`. A call that is still
 * open has no total yet, so a node of `now` may have less than its children, and the root nothing.
 */
void call_tree_add(struct call_tree *into, const struct call_tree *before,
		   const struct call_tree *now);
void call_tree_clear(struct call_tree *tree);
