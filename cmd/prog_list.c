// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog list`: the loaded programs, their owners, attachments and subprograms, and the method of
 * each. */
#include "commands.h"
#include "format/common_fields.h"
#include "format/format.h"
#include "format/table.h"
#include "engine/choice.h"
#include "target/attachment/locate.h"

/* In text; JSON has all. */
#define ATTACHMENTS_SHOWN 2

struct listing {
	struct chooser *chooser;
	struct targets *targets; /* subprograms follow their program */
};

struct prog_row {
	struct target target;
	const char *method;
	char *reason; /* owned */
	bool btf;
	__u32 jited_bytes;
	bool has_owner;
	pid_t pid;
	const char *comm;
	__u32 replaced_by;
	__u32 replaces;
};

static const struct field fields[] = {
	{ AT(prog_row, target), .members = target_fields },
	{ "method", AT(prog_row, method) },
	{ "reason", AT(prog_row, reason) },
	{ "btf", AT(prog_row, btf) },
	{ "jited_bytes", AT(prog_row, jited_bytes), .zero_is_null = true },
	{ "pid", AT(prog_row, pid), KNOWN_IF(prog_row, has_owner) },
	{ "comm", AT(prog_row, comm) },
	{ "replaced_by", AT(prog_row, replaced_by), IF_SET },
	{ "replaces", AT(prog_row, replaces), IF_SET },
	{ "notes", AT(prog_row, target.notes) },
	{ AT(prog_row, target), .members = attach_info_fields },
	{},
};

static struct prog_row row_of(const struct listing *listing, const struct target *target)
{
	const struct owner *owner = &target->attach_info->owner;
	const struct prog_func *func = target_prog_func(target);
	struct choice choice = {};

	if (func->replaced_by)
		choice.why = xasprintf("program %u runs in its place, and is profiled instead",
				       func->replaced_by);
	else
		choice = choose_method(listing->chooser, target, METHOD_AUTO);
	return (struct prog_row){
		.target = *target,
		.method = choice.method ? choice.method->name : NULL,
		.reason = choice.why,
		.btf = func->btf_id,
		.jited_bytes = func->length,
		.has_owner = owner->known,
		.pid = owner->pid,
		.comm = owner->known ? owner->comm : NULL,
		.replaced_by = func->replaced_by,
		.replaces = target->kind->is_program ? target_prog(target)->replaces : 0,
	};
}

static void list_rows(const void *result, const struct row_writer *writer)
{
	const struct listing *listing = result;

	vec_for(target, listing->targets) {
		struct prog_row row = row_of(listing, *target);

		row_put(writer, &row);
		free(row.reason);
	}
}

/* A reason often holds for many programs, so each is printed once, under a number. */
static size_t footnote(struct notes *footnotes, const char *text)
{
	size_t number = 1;

	notes_add(footnotes, NOTE_FALLBACK, "%s", text);
	while (strcmp(footnotes->items[number - 1].text, text) != 0)
		number++;
	return number;
}

static void add_line(struct table *table, struct notes *footnotes, const struct prog_row *row)
{
	bool subprog = !row->target.kind->is_program;
	AUTO_FREE char *attached = NULL;

	table_end_line(table);
	table_right(table, "%s", subprog ? "" : digits_count(false, row->target.id).text);
	table_left(table, "%s", subprog ? "" : row->target.type);
	table_left(table, "%s%s", subprog ? "  " : "", row->target.name);
	if (row->has_owner && !subprog)
		table_left(table, "%s(%d)", row->comm, row->pid);
	else
		table_left(table, "%s", subprog ? "" : "-");
	if (row->reason)
		table_left(table, "%s [%zu]", row->method ?: "none",
			   footnote(footnotes, row->reason));
	else
		table_left(table, "%s", row->method ?: "none");
	if (subprog)
		return;
	attached = attach_info_summary(row->target.attach_info, ATTACHMENTS_SHOWN);
	table_right(table, "%s", digits_bytes(row->target.attach_info->memory_bytes).text);
	table_left(table, "%s", attached);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct listing *listing = result;
	struct output *output = printer->output;
	AUTO(notes_clear) struct notes footnotes = {};
	struct table table = {};

	table_heading(&table, ">id|type|name|held by|method|>memory|attached");
	vec_for(target, listing->targets) {
		struct prog_row row = row_of(listing, *target);

		add_line(&table, &footnotes, &row);
		free(row.reason);
	}
	table_print(&table, output);
	for (size_t i = 0; i < footnotes.count; i++)
		fprintf(output->file, "%s[%zu] %s\n", i ? "" : "\n", i + 1,
			footnotes.items[i].text);
}

const struct row_kind prog_list_rows = { fields, list_rows, write_text, .columns_from_rows = true };

int cmd_prog_list(const struct args *args, struct output *output)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(chooser_clear) struct chooser chooser = {};
	AUTO(targets_clear) struct targets targets = {};
	struct listing listing = { .chooser = &chooser, .targets = &targets };
	int err = prog_resolve_all_funcs(scan, args, &targets);

	if (!err)
		progs_locate(scan, targets.items, targets.count, false);
	return err ?: printer_put_once(args, output, &prog_list_rows, &listing);
}
