// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The format `folded`: a line for each stack, as flame-graph tools take them. */
#include "base/text.h"
#include "format/flame.h"
#include "format/records.h"

/* The nodes on the way from the root to one of them. */
struct stack {
	const struct call_node *node;
	const struct stack *outer;
};

/* Returns whether anything was printed. */
static bool fold_stack(const struct stack *stack, FILE *out)
{
	const struct call_site *site = &stack->node->site;
	AUTO_FREE char *location = NULL;
	AUTO_FREE char *name = NULL;
	bool follows;

	if (!stack->outer)
		return false;
	follows = fold_stack(stack->outer, out);
	if (!flame_shows(stack->node))
		return follows;
	location = site->line ? source_line_location(site->line) : NULL;
	name = text_printable(location ?: site->name);
	/* The format has no escapes for its two separators. */
	for (char *c = name; (c = strpbrk(c, "; "));)
		*c = '_';
	fprintf(out, "%s%s%s", follows ? ";" : "", name, site->kind == CALL_KERNEL ? "_[k]" : "");
	return true;
}

/* A comparison has the old value before the new one, as flamegraph.pl takes them. */
static void fold(const struct flame *flame, const struct call_node *node, const struct stack *outer,
		 FILE *out)
{
	struct stack stack = { node, outer };
	struct sample_sum self = call_self(node);

	if ((self.value || self.old) && fold_stack(&stack, out)) {
		if (flame->compares)
			fprintf(out, " %llu", self.old);
		fprintf(out, " %llu\n", self.value);
	}
	vec_for(child, &node->children)
		fold(flame, child, &stack, out);
}

static void write_folded(const struct printer *printer,
			 const struct row_kind *kind __attribute__((unused)),
			 const void *result __attribute__((unused)))
{
	const struct flame *flame = printer->flame;

	fold(flame, flame->root, NULL, printer->output->file);
}

const struct format format_folded = { .write = write_folded,
				      .records = &records_flame,
				      .draws = true };
