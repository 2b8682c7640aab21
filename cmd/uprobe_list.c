// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `uprobe list`: what `uprobe profile` would probe, and how. It loads nothing. */
#include "base/text.h"
#include "commands.h"
#include "format/common_fields.h"
#include "format/format.h"
#include "format/table.h"
#include "method/patch/points.h"
#include "target/func/span.h"

static const char *const class_names[INSN_CLASSES] = {
	[INSN_STEPPED] = "stepped",
	[INSN_EMULATED] = "emulated",
	[INSN_NOP] = "nop",
	[INSN_RET] = "ret",
};

static const char *const site_names[] = {
	[SITE_RET] = "ret",
	[SITE_JUMP] = "jump",
	[SITE_AGAIN] = "loop",
};

struct func_row {
	struct target target;
	const char *probe;
	bool has_entry;
	struct func_plan plan;
	const char *entry_class;
};

static struct json_object *sites_to_json(const void *plan)
{
	struct json_object *array = jv_array();

	vec_for(site, &((const struct func_plan *)plan)->sites) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, "offset", jv_u64(site->offset));
		jv_set(object, "kind", jv_text(site_names[site->kind]));
	}
	vec_for(point, &((const struct func_plan *)plan)->points) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, "offset", jv_u64(point->offset));
		jv_set(object, "kind", jv_text(point->is_end ? "end" : "begin"));
	}
	return array;
}

static const struct field entry_fields[] = {
	{ "offset", AT(func_row, plan.entry) },
	{ "class", AT(func_row, entry_class) },
	{ "skipped", AT(func_row, plan.skipped) },
	{},
};

static const struct field fields[] = {
	{ AT(func_row, target), .members = target_fields },
	{ "probe", AT(func_row, probe) },
	{ "entry", KNOWN_IF(func_row, has_entry), .members = entry_fields },
	{ "sites", AT(func_row, plan), .to_json = sites_to_json },
	{ "notes", AT(func_row, target.notes) },
	{ "error", AT(func_row, target.error), .optional = true },
	{},
};

static void list_rows(const void *targets, const struct row_writer *writer)
{
	vec_for(item, (const struct targets *)targets) {
		const struct target *target = *item;
		const struct func_plan *plan = func_plan(target);
		const char *probe = plan->count_only ? "count_only" : "full";

		row_put(writer,
			&(struct func_row){ *target, target->error ? "none" : probe, !target->error,
					    *plan, class_names[plan->entry_class] });
	}
}

static void put_site_count(struct table *table, const struct target *target, enum site_kind kind)
{
	const struct func_plan *plan = func_plan(target);
	size_t count = 0;

	vec_for(site, &plan->sites)
		count += site->kind == kind;
	if (target->error || plan->count_only || target->kind->is_span)
		table_right(table, "-");
	else
		table_right(table, "%zu", count);
}

/* What there is to know about the places of a span or of a USDT probe. */
static char *describe_points(const struct target *target)
{
	const struct func_plan *plan = func_plan(target);
	size_t ends = 0;

	vec_for(point, &plan->points)
		ends += point->is_end;
	if (target->kind == &span_kind)
		return xasprintf("span; begins in %zu place%s, ends in %zu",
				 plan->points.count - ends,
				 plan->points.count - ends == 1 ? "" : "s", ends);
	return xasprintf("USDT probe in %zu place%s; %zu argument%s", plan->points.count,
			 plan->points.count == 1 ? "" : "s", plan->usdt_arg_count,
			 plan->usdt_arg_count == 1 ? "" : "s");
}

/* The name, and in brackets what else there is to know. The caller frees it. */
static char *describe(const struct target *target)
{
	const struct func_plan *plan = func_plan(target);
	AUTO_FREE char *name = target->source ? xasprintf("%s (%s)", target->name, target->source)
					      : xstrdup(target->name);
	AUTO_FREE char *facts = target->error		? xasprintf("not probed: %s", target->error)
				: target->kind->is_span ? describe_points(target)
							: xstrdup(plan->loops ? "loops" : NULL);

	vec_for(note, &target->notes) {
		text_append(&facts, "; ", note_code(note->id));
		if (note->id == NOTE_COUNT_ONLY && plan->count_only)
			text_append(&facts, ": ", plan->count_only);
		else if (note->id == NOTE_IFUNC && strcmp(target->symbol, target->name) != 0)
			text_append(&facts, ": ", target->symbol);
	}
	return facts ? xasprintf("%s  [%s]", name, facts) : take_ptr(name);
}

static void put_target(struct table *table, const struct target *target)
{
	const struct func_plan *plan = func_plan(target);
	AUTO_FREE char *description = describe(target);

	table_right(table, "%#llx", target->offset);
	if (target->error)
		table_left(table, "-");
	else if (plan->skipped)
		table_left(table, "%s +%llu", class_names[plan->entry_class],
			   plan->entry - target->offset);
	else
		table_left(table, "%s", class_names[plan->entry_class]);
	put_site_count(table, target, SITE_RET);
	put_site_count(table, target, SITE_JUMP);
	table_left(table, "%s", description);
	table_end_line(table);
}

static void add_count(char **counts, struct target *const *targets, size_t count,
		      const struct target_kind *kind, const char *noun)
{
	AUTO_FREE char *text = NULL;
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += targets[i]->kind == kind;
	text = xasprintf("%zu %s%s", found, noun, found == 1 ? "" : "s");
	if (found)
		text_append(counts, ", ", text);
}

/* Prints the targets of one binary, which are neighbours, and returns how many there were. */
static size_t print_binary(const struct targets *targets, size_t first, struct output *output)
{
	const struct binary *binary = func_plan(targets->items[first])->binary;
	struct table title = { .headless = true };
	struct table table = { 0 };
	AUTO_FREE char *counts = NULL;
	size_t count = 0;

	table_heading(&table, ">offset|entry|>rets|>jumps|function");
	table_end_line(&table);
	while (first + count < targets->count &&
	       func_plan(targets->items[first + count])->binary == binary)
		put_target(&table, targets->items[first + count++]);

	add_count(&counts, targets->items + first, count, &func_kind, "function");
	add_count(&counts, targets->items + first, count, &usdt_kind, "USDT probe");
	add_count(&counts, targets->items + first, count, &span_kind, "span");
	table_left(&title, "%s  %s", binary->path, counts);
	table_end_line(&title);
	if (first)
		fputc('\n', output->file);
	table_print(&title, output);
	fputc('\n', output->file);
	table_print(&table, output);
	return count;
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct targets *targets = result;

	for (size_t first = 0; first < targets->count;)
		first += print_binary(targets, first, printer->output);
}

const struct row_kind uprobe_list_rows = { fields, list_rows, write_text,
					   .columns_from_rows = true };

/* Gives the targets the errors and notes that `uprobe profile` would have under that method. */
static int plan_patches(struct targets *targets, pid_t pid)
{
	AUTO(patches_clear) struct patches patches = {};
	int err;

	vec_for(target, targets) {
		AUTO_FREE char *why = (*target)->error ? NULL : patch_refuse_kind(*target);

		if (why)
			(*target)->error = xasprintf("%s; use 'method uprobe'", why);
	}
	err = patches_plan(&patches, targets, (struct patch_needs){ .exits = true, .pid = pid });
	for (size_t i = 0; !err && i < targets->count; i++) {
		struct patched_func *func = &patches.funcs.items[i];
		struct target *target = targets->items[i];
		struct func_plan *plan = target->detail;

		if (func->error) {
			notes_add(&target->notes, NOTE_NOT_PATCHED, "%s", func->error);
			target->error = take_ptr(func->error);
		} else if (func->count_only) {
			notes_add(&target->notes, NOTE_COUNT_ONLY, "%s", func->count_only);
			plan->count_only = take_ptr(func->count_only);
			vec_free(&plan->sites);
		}
	}
	return err;
}

int cmd_uprobe_list(const struct args *args, struct output *output)
{
	AUTO(targets_clear) struct targets targets = { 0 };
	struct func_query query = func_query_of(&(struct target_query){ args, .exits = true });
	int err;

	query.pid_all = query.lists_usdt = true;
	/* A script that asks for all functions must get nothing else. */
	query.all_has_usdt = args->format == FORMAT_TEXT && args->func_method != METHOD_PATCH;
	err = func_resolve(&query, &targets);
	vec_for(target, &targets) {
		if (!err && !(*target)->error && args->func_method != METHOD_PATCH)
			(*target)->error = xstrdup(func_plan(*target)->no_uprobe);
	}
	if (!err && args->func_method == METHOD_PATCH)
		err = plan_patches(&targets, args->pid);
	return err ?: printer_put_once(args, output, &uprobe_list_rows, &targets);
}
