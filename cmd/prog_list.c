// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog list`: the loaded programs, their subprograms, and the method that each would get. */
#include "commands.h"
#include "format/json.h"
#include "format/table.h"
#include "engine/prog.h"
#include "target/prog/prog.h"

struct listing {
	struct prog_survey *survey;
	struct prog_methods *methods;
	struct json_object *objects; /* subprograms follow their program */
};

static void add_object(const struct listing *listing, const struct target *target)
{
	const struct prog_owner *owner = prog_survey_owner(listing->survey, target->id);
	struct json_object *object = jv_append(listing->objects, jv_target(target));
	const struct prog_func *func = target_prog_func(target);
	const struct prog *prog = target_prog(target);
	AUTO_FREE char *why = NULL;
	enum method_id method = METHOD_AUTO;

	if (func->replaced_by)
		why = xasprintf("program %u runs in its place, and is profiled instead",
				func->replaced_by);
	else
		method = prog_methods_choose(listing->methods, target, &why);
	jv_set(object, "method", jv_text(method == METHOD_AUTO ? NULL : prog_method_name(method)));
	jv_set(object, "reason", jv_text(why));
	jv_set(object, "btf", jv_bool(func->btf_id));
	jv_set(object, "jited_bytes", func->length ? jv_u64(func->length) : NULL);
	jv_set(object, "pid", owner ? jv_u64(owner->pid) : NULL);
	jv_set(object, "comm", jv_text(owner ? owner->comm : NULL));
	if (func->replaced_by)
		jv_set(object, "replaced_by", jv_u64(func->replaced_by));
	if (prog->replaces && target->kind == TARGET_PROG)
		jv_set(object, "replaces", jv_u64(prog->replaces));
	jv_set(object, "notes", jv_notes(&target->notes));
}

static const char *field(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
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

static void add_line(struct table *table, struct notes *footnotes, struct json_object *object)
{
	bool subprog = field(object, "prog");
	const char *method = field(object, "method") ?: "none";

	table_end_line(table);
	table_right(table, "%s", subprog ? "" : field(object, "id"));
	table_left(table, "%s", subprog ? "" : field(object, "type"));
	table_left(table, "%s%s", subprog ? "  " : "", field(object, "name"));
	if (field(object, "pid") && !subprog)
		table_left(table, "%s(%s)", field(object, "comm"), field(object, "pid"));
	else
		table_left(table, "%s", subprog ? "" : "-");
	if (field(object, "reason"))
		table_left(table, "%s [%zu]", method, footnote(footnotes, field(object, "reason")));
	else
		table_left(table, "%s", method);
}

static void print_text(struct json_object *objects, struct output *output)
{
	AUTO(notes_clear) struct notes footnotes = {};
	struct table table = {};

	table_right(&table, "id");
	table_left(&table, "type");
	table_left(&table, "name");
	table_left(&table, "held by");
	table_left(&table, "method");
	for (size_t i = 0; i < json_object_array_length(objects); i++)
		add_line(&table, &footnotes, json_object_array_get_idx(objects, i));
	table_print(&table, output);
	for (size_t i = 0; i < footnotes.count; i++)
		fprintf(output->file, "%s[%zu] %s\n", i ? "" : "\n", i + 1,
			footnotes.items[i].text);
}

int cmd_prog_list(const struct args *args, struct output *output)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_methods_freep) struct prog_methods *methods = prog_methods_new();
	AUTO(targets_clear) struct targets targets = {};
	AUTO_JSON struct json_object *objects = jv_array();
	struct listing listing = { .survey = survey, .methods = methods, .objects = objects };
	int err = prog_resolve_all_funcs(survey, args, &targets);

	if (err)
		return err;
	vec_for(target, &targets)
		add_object(&listing, *target);
	if (args->format == FORMAT_TEXT)
		print_text(objects, output);
	else
		jv_print_list(args, output, objects);
	return STATUS_OK;
}
