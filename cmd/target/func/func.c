// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/func.h"

#include <errno.h>

#include "target/func/catalog.h"
#include "target/elf/inlined.h"
#include "target/elf/names.h"
#include "target/code/plan.h"
#include "target/func/locate.h"
#include "target/func/selector.h"
#include "target/func/span.h"
#include "target/code/arg_names.h"
#include "target/code/parameters.h"

#define MAX_ALIASES_NAMED 3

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

static struct target *add_target(const struct catalog *catalog, const struct pick *pick,
				 struct targets *targets)
{
	const struct image *image = catalog->image;
	const struct symbol *symbol = pick->symbol;
	AUTO_FREE char *name = names_display(symbol);
	struct target *target = targets_add(targets, &func_kind, name);

	if (symbol->ifunc && !pick->error) {
		symbol = names_best_at(&catalog->symbols, pick->address) ?: symbol;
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

static void note_alias(struct target *target, const struct symbol *alias)
{
	AUTO_FREE char *name = names_display(alias);

	if (strcmp(name, target->name) != 0)
		notes_add(&target->notes, NOTE_ALIAS, "%s is the same code, and is counted here",
			  name);
}

/* A linker folds functions that have the same code into one, which keeps all their symbols. */
static void note_folded(const struct symbols *symbols, const struct pick *pick,
			struct target *target)
{
	const struct symbol *other =
		pick->symbol->ifunc ? NULL : symbols_at(symbols, pick->address);
	size_t count = 0;

	for (; other && other < symbols->items + symbols->count && other->address == pick->address;
	     other++) {
		if (!names_are_one_function(pick->symbol, other) && ++count <= MAX_ALIASES_NAMED)
			note_alias(target, other);
	}
	if (count > MAX_ALIASES_NAMED)
		notes_add(&target->notes, NOTE_ALIAS,
			  "in all, %zu other names are the same code, and are counted here", count);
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

static enum convention convention_of(const struct image *image, const struct symbol *symbol)
{
	if (image->binary->is_go && strstr(symbol->name, ".abi0"))
		return CONVENTION_GO_STACK;
	if (symbol->goroutine || symbol->is_go_assembly)
		return CONVENTION_GO;
	return names_is_rust(symbol) ? CONVENTION_RUST : CONVENTION_C;
}

static void place_args(struct image *image, const struct pick *pick, const struct arg_specs *specs,
		       struct target *target)
{
	const char *name = pick->symbol->name;
	enum convention convention = convention_of(image, pick->symbol);
	bool is_go = convention == CONVENTION_GO || convention == CONVENTION_GO_STACK;
	struct func_plan *plan = target->detail;
	AUTO(parameters_clear) struct parameters parameters = {};
	struct prototype prototype = {};
	const char *why =
		"the function has none such, or it is a string whose length is on the stack";
	bool is_clone =
		strstr(name, ".isra") || strstr(name, ".constprop") || strstr(name, ".part");

	if (specs->count)
		prototype = prototype_read(image, pick->address);
	plan->places = arg_places_of_function(convention, &prototype, specs);
	target->arg_places = &plan->places;
	if (convention == CONVENTION_C && !is_clone &&
	    parameters_are_foreign(&prototype, pick->address)) {
		for (size_t i = 0; i < specs->count; i++)
			arg_place_refuse(
				&plan->places.args[i], &specs->items[i],
				"the function does not have the platform's calling convention",
				&target->notes);
		return;
	}
	/* Such a copy lacks the arguments that are constant or unused, or has them in parts. */
	if (is_clone)
		memset(plan->places.args, 0, sizeof(plan->places.args));
	if (is_clone || (prototype.first_lost && !is_go))
		why = "the compiler has given this copy of the function other arguments";
	else if (is_go)
		why = "Go passes it on the stack";
	arg_places_note_missing(&plan->places, specs, why, &target->notes);
	parameters = parameters_read(&prototype, pick->address, convention, is_clone);
	arg_names_place(&parameters, specs, target);
}

static void add_targets(struct catalog *catalog, const struct func_query *query,
			struct targets *targets)
{
	struct planner planner = { catalog->image, &catalog->extents, .exits = query->exits };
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
			if (pick->named)
				note_alias(target, pick->symbol);
			continue;
		}
		target = add_target(catalog, pick, targets);
		if (query->no_probes)
			plan_new(catalog->image->binary, target);
		else
			plan_function(&planner, pick->address, pick->symbol->goroutine, target);
		place_args(catalog->image, pick, &query->args, target);
		note_folded(&catalog->symbols, pick, target);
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

static int add_selector(struct resolver *resolver, const struct func_selector *typed)
{
	const struct func_query *query = resolver->query;
	struct func_selector *selector = vec_push(&resolver->selectors);
	struct catalog *catalog = NULL;
	int err;

	selector_divide(query, typed, selector);
	if (*selector->glob == '%' && !query->lists_usdt)
		return log_err(
			-EUSAGE,
			"%s is a USDT probe, which has no cost of its own; write 'span', this probe and another",
			typed->text);
	err = open_catalog(resolver, selector, &catalog);
	if (!err && *selector->glob != '%')
		err = selector_pick(query, selector, catalog, resolver->by_selector.count);
	if (!err)
		*vec_push(&resolver->by_selector) = catalog;
	return err;
}

static int add_usdt_targets(const struct resolver *resolver, struct catalog *catalog,
			    struct targets *targets)
{
	for (size_t i = 0; i < resolver->by_selector.count; i++) {
		const char *glob = resolver->selectors.items[i].glob;

		if (resolver->by_selector.items[i] != catalog)
			continue;
		if (*glob == '%' && !usdt_add_matches(catalog, glob + 1, targets))
			return usdt_reject(catalog, glob + 1);
		if (resolver->query->all_has_usdt && !strcmp(glob, "*"))
			usdt_add_matches(catalog, glob, targets);
	}
	return 0;
}

static int add_span(struct resolver *resolver, const struct span_selector *span,
		    struct targets *targets)
{
	struct catalog *files[2];

	return open_catalog(resolver, &span->points[0], &files[0])
		       ?: open_catalog(resolver, &span->points[1], &files[1])
				  ?: span_add(span, files, &resolver->query->args, targets);
}

int func_resolve(const struct func_query *query, struct targets *targets)
{
	AUTO(resolver_clear) struct resolver resolver = { .query = query };
	int err = 0;

	for (size_t i = 0; !err && i < query->count; i++)
		err = add_selector(&resolver, &query->selectors[i]);
	err = err ?: apply_excepts(&resolver);
	vec_for(catalog, &resolver.catalogs) {
		if (!err && (*catalog)->picks.count)
			add_targets(*catalog, query, targets);
		err = err ?: add_usdt_targets(&resolver, *catalog, targets);
	}
	for (size_t i = 0; !err && i < query->span_count; i++)
		err = add_span(&resolver, &query->spans[i], targets);
	return err;
}

struct func_query func_query_of(const struct target_query *query)
{
	const struct args *args = query->args;

	return (struct func_query){
		.selectors = args->funcs.items,
		.count = args->funcs.count,
		.excepts = args->excepts.items,
		.except_count = args->excepts.count,
		.spans = args->spans.items,
		.span_count = args->spans.count,
		.args = args->call_args,
		.pid = args->pid,
		.command_path = query->command_path,
		.command_argv = args->argv,
		.pid_all = args->pid_all,
		.exits = query->exits,
		.no_probes = query->no_probes,
	};
}

static bool is_selected(const struct args *args)
{
	return args->funcs.count || args->spans.count;
}

static int resolve(const struct target_query *query, struct targets *targets)
{
	struct func_query funcs = func_query_of(query);

	return func_resolve(&funcs, targets);
}

const struct target_kind func_kind = {
	.name = "func",
	.code = CODE_USER,
	.method = METHOD_UPROBE,
	.is_selected = is_selected,
	.resolve = resolve,
};
