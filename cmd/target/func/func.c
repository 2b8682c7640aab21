// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/func.h"

#include <errno.h>

#include "target/func/catalog.h"
#include "target/elf/inlined.h"
#include "target/elf/names.h"
#include "target/code/plan.h"
#include "target/func/locate.h"
#include "target/func/selector.h"

struct resolver {
	const struct func_query *query;
	VEC(struct func_selector) selectors; /* the query's, after selector_divide() */
	VEC(struct catalog *) catalogs;
	VEC(struct catalog *) by_selector;
};

static void resolver_clear(struct resolver *resolver)
{
	vec_for(catalog, &resolver->catalogs)
		catalog_free(*catalog);
	vec_for(selector, &resolver->selectors)
		free(selector->binary);
	vec_free(&resolver->selectors);
	vec_free(&resolver->catalogs);
	vec_free(&resolver->by_selector);
}

static int open_catalog(struct resolver *resolver, const struct func_selector *selector,
			struct catalog **out)
{
	const struct func_query *query = resolver->query;
	AUTO(binary_releasep) struct binary *binary = NULL;
	int err;

	for (size_t i = 0; i < resolver->by_selector.count; i++) {
		if (!strcmp(resolver->selectors.items[i].binary ?: "", selector->binary ?: "")) {
			*out = resolver->by_selector.items[i];
			return 0;
		}
	}
	err = locate_binary(query, selector, &binary);
	if (err)
		return err;
	vec_for(catalog, &resolver->catalogs) {
		const struct binary *known = (*catalog)->image->binary;

		if (known->dev == binary->dev && known->inode == binary->inode) {
			*out = *catalog;
			return 0;
		}
	}
	err = catalog_open(binary, query->pid, out);
	if (err)
		return err;
	*vec_push(&resolver->catalogs) = *out;
	if (binary->is_library && !query->pid && !query->command_path && !query->pid_all)
		return log_err(
			-EUSAGE,
			"%s is a shared library, and probing it slows every process that uses it: give pid PID or a COMMAND, or pid all",
			binary->path);
	return 0;
}

/* Within one address, the pick that gives the row its name comes first. */
static int compare_picks(const void *a, const void *b)
{
	const struct pick *left = a;
	const struct pick *right = b;

	return COMPARE(left->address, right->address) ?:
		       COMPARE(right->named, left->named) ?:
		       COMPARE(left->selector, right->selector) ?:
		       names_compare_aliases(left->symbol, right->symbol);
}

/* The best name of the code at an address, or NULL. */
static const struct symbol *implementation_symbol(const struct symbols *symbols, __u64 address)
{
	const struct symbol *best = symbols_at(symbols, address);

	for (const struct symbol *other = best;
	     other && other < symbols->items + symbols->count && other->address == address;
	     other++) {
		if (names_compare_aliases(other, best) < 0)
			best = other;
	}
	return best;
}

static struct target *add_target(const struct catalog *catalog, const struct pick *pick,
				 struct targets *targets)
{
	const struct image *image = catalog->image;
	const struct symbol *symbol = pick->symbol;
	AUTO_FREE char *name = names_display(symbol);
	struct target *target = targets_add(targets, TARGET_FUNC, name);

	if (symbol->ifunc && !pick->error) {
		symbol = implementation_symbol(&catalog->symbols, pick->address) ?: symbol;
		notes_add(
			&target->notes, NOTE_IFUNC,
			"%s implementation that the loader %s; calls under other names that share it count too",
			pick->chosen ? "this is the" : "this is one",
			pick->chosen ? "chose" : "can choose");
	}
	target->named = pick->named;
	target->alternative = pick->alternative;
	target->error = xstrdup(pick->error);
	target->symbol = xstrdup(symbol->name);
	target->source = xstrdup(symbol->source);
	target->binary = xstrdup(image->binary->path);
	target->build_id = xstrdup(image->build_id);
	target->offset = image_offset(image, pick->address);
	return target;
}

/* Tells whoever named a function exactly why it has no row of its own. */
static void note_alias(struct target *target, const struct pick *alias)
{
	AUTO_FREE char *name = names_display(alias->symbol);

	if (alias->named && strcmp(name, target->name) != 0)
		notes_add(&target->notes, NOTE_ALIAS, "%s is the same code, and is counted here",
			  name);
}

static void note_inlining(struct target *target, size_t copies)
{
	if (copies)
		notes_add(&target->notes, NOTE_INLINED,
			  "it is also inlined in %zu place%s, where its calls are not seen", copies,
			  copies == 1 ? "" : "s");
}

static int compare_targets(const void *a, const void *b)
{
	const struct target *left = *(struct target *const *)a;
	const struct target *right = *(struct target *const *)b;

	return strcmp(left->name, right->name) ?: COMPARE(left->offset, right->offset);
}

/* Sorts the targets from `first` on by name, and keeps a source file only where names repeat. */
static void order_targets(struct targets *targets, size_t first)
{
	struct target **items = targets->items;

	qsort(items + first, targets->count - first, sizeof(struct target *), compare_targets);
	for (size_t i = first; i < targets->count; i++) {
		bool repeats =
			(i > first && !strcmp(items[i - 1]->name, items[i]->name)) ||
			(i + 1 < targets->count && !strcmp(items[i + 1]->name, items[i]->name));

		items[i]->index = i;
		if (!repeats)
			free(take_ptr(items[i]->source));
	}
}

static void add_targets(struct catalog *catalog, bool exits, struct targets *targets)
{
	struct planner planner = { catalog->image, &catalog->extents, .exits = exits };
	AUTO_FREE __u64 *addresses = xcalloc(catalog->picks.count, sizeof(*addresses));
	AUTO(inlined_clear) struct inlined inlined;
	const size_t first = targets->count;
	struct target *target = NULL;

	vec_sort(&catalog->picks, compare_picks);
	for (size_t i = 0; i < catalog->picks.count; i++) {
		addresses[i] = catalog->picks.items[i].address;
		plan_select(&planner, addresses[i]);
	}
	inlined_read(catalog->image, addresses, catalog->picks.count, &inlined);
	vec_for(pick, &catalog->picks) {
		if (target && pick->address == pick[-1].address) {
			note_alias(target, pick);
			continue;
		}
		target = add_target(catalog, pick, targets);
		plan_function(&planner, pick->address, pick->symbol->goroutine, target);
		note_inlining(target, inlined_copies(&inlined, pick->address));
	}
	order_targets(targets, first);
}

/* A pattern that matches nothing is an error, since a slip would leave a hot function probed. */
static int apply_excepts(const struct resolver *resolver)
{
	const struct func_query *query = resolver->query;

	for (size_t i = 0; i < query->except_count; i++) {
		bool matches = false;
		size_t left = 0;

		vec_for(catalog, &resolver->catalogs) {
			matches |= catalog_drop(*catalog, query->excepts[i]);
			left += (*catalog)->picks.count;
		}
		if (!matches)
			return log_err(
				-ENOENT,
				"no function matches 'except %s'; give a name or a pattern without its file, as 'bpfprof uprobe list' shows them",
				query->excepts[i]);
		if (!left)
			return log_err(-ENOENT, "'except %s' leaves no function; make it narrower",
				       query->excepts[i]);
	}
	return 0;
}

int func_resolve(const struct func_query *query, struct targets *targets)
{
	AUTO(resolver_clear) struct resolver resolver = { .query = query };
	int err;

	for (size_t i = 0; i < query->count; i++) {
		struct func_selector *selector = vec_push(&resolver.selectors);
		struct catalog *catalog = NULL;

		selector_divide(query, &query->selectors[i], selector);
		err = open_catalog(&resolver, selector, &catalog);
		if (!err)
			err = selector_pick(query, selector, catalog, i);
		if (err)
			return err;
		*vec_push(&resolver.by_selector) = catalog;
	}
	err = apply_excepts(&resolver);
	vec_for(catalog, &resolver.catalogs) {
		if (!err && (*catalog)->picks.count)
			add_targets(*catalog, query->exits, targets);
	}
	return err;
}
