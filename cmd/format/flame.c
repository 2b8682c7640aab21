// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/flame.h"

bool flame_shows(const struct call_node *node)
{
	return node->site.kind != CALL_LINE || node->site.line->number;
}

char *flame_label(const struct call_site *site)
{
	AUTO_FREE char *location = site->line ? source_line_location(site->line) : NULL;

	if (location && site->line->text)
		return xasprintf("%s: %s", location, site->line->text);
	return xstrdup(location ?: site->name ?: "all");
}

enum {
	CLASS_MORE = CALL_PREEMPTED + 1,
	CLASS_FEWER,
	CLASS_SAME
};

static const struct {
	const char *name;
	const char *words;
} classes[] = {
	[CALL_ROOT] = { "root", NULL },
	[CALL_FUNC] = { "func", "user function" },
	[CALL_LINE] = { "line", "source line" },
	[CALL_KERNEL] = { "kernel", "kernel function" },
	[CALL_BLOCKED] = { "blocked", "blocked" },
	[CALL_PREEMPTED] = { "preempted", "preempted" },
	[CLASS_MORE] = { "more", "more than before" },
	[CLASS_FEWER] = { "fewer", "fewer" },
	[CLASS_SAME] = { "same", "as many" },
};

static unsigned int class_of(const struct flame *flame, const struct call_node *node)
{
	if (!flame->compares)
		return node->site.kind;
	if (node->total.value == node->total.old)
		return CLASS_SAME;
	return node->total.value > node->total.old ? CLASS_MORE : CLASS_FEWER;
}

const char *flame_class(const struct flame *flame, const struct call_node *node)
{
	return classes[class_of(flame, node)].name;
}

/* The recursion in this file goes only as deep as the stacks, which their sources limit. */
// NOLINTBEGIN(misc-no-recursion)
static unsigned int classes_below(const struct flame *flame, const struct call_node *node)
{
	unsigned int found = 0;

	vec_for(child, &node->children)
		found |= flame_shows(child) << class_of(flame, child) | classes_below(flame, child);
	return found;
}

void flame_legend(const struct flame *flame,
		  void (*put)(void *context, const char *class, const char *words), void *context)
{
	unsigned int found = classes_below(flame, flame->root);

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
		if (found >> i & 1)
			put(context, classes[i].name,
			    i == CALL_FUNC && flame->of_programs ? "BPF function"
								 : classes[i].words);
	}
}

static void add_names(const struct call_node *node, struct names *seen, struct short_names *names)
{
	size_t count = seen->count;

	if (node->site.kind == CALL_FUNC && names_number(seen, node->site.name) == count)
		short_names_add(names, node->site.name);
	vec_for(child, &node->children)
		add_names(child, seen, names);
}
// NOLINTEND(misc-no-recursion)

void flame_add_names(const struct flame *flame, struct short_names *names)
{
	AUTO(names_clear) struct names seen = {};

	if (!flame->of_programs)
		add_names(flame->root, &seen, names);
}
