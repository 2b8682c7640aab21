// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/print.h"

#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "format/common_fields.h"
#include "format/text/notes.h"
#include "format/text/places.h"

static struct json_object *unit_to_json(const void *in_ns)
{
	return jv_text(*(const bool *)in_ns ? "ns" : "count");
}

static struct json_object *verdict_to_json(const void *verdict)
{
	return jv_text(verdict_name(*(const enum verdict *)verdict));
}

static const struct field change_fields[] = {
	{ "old", AT(comparison, old) },
	{ "new", AT(comparison, new) },
	{ "change", AT(comparison, change) },
	{ "ci95", AT(comparison, ci95), .to_json = interval_to_json },
	{ "verdict", AT(comparison, verdict), .to_json = verdict_to_json },
	{},
};

static bool parts_shown(const void *parts)
{
	return ((const struct comparison_parts *)parts)->shown;
}

static struct json_object *returns_to_json(const void *parts)
{
	static const struct field key[] = { { "ret", AT(comparison, ret) },
					    { .members = change_fields },
					    {} };
	struct json_object *array = jv_array();

	vec_for(part, (const struct comparison_parts *)parts)
		jv_set(jv_append(array, fields_to_json(key, part)), "name",
		       jv_text(target_verdict(part->target, part->ret)));
	return array;
}

static struct json_object *places_to_json(const struct comparison_parts *parts,
					  enum place_kind kind)
{
	const struct field key[] = { { VIA(comparison, line, place_fields[kind]) },
				     { .members = change_fields },
				     {} };
	struct json_object *array = jv_array();

	vec_for(part, parts)
		jv_append(array, fields_to_json(key, part));
	return array;
}

static struct json_object *funcs_to_json(const void *parts)
{
	return places_to_json(parts, PLACE_FUNC);
}

static struct json_object *lines_to_json(const void *parts)
{
	return places_to_json(parts, PLACE_LINE);
}

static struct json_object *code_to_json(const struct comparison_parts *parts,
					const struct field *key)
{
	struct json_object *array = jv_array();

	vec_for(part, parts) {
		struct comparison entry = *part;

		if (!parts->has_counts)
			entry.old_count = entry.new_count = NAN;
		jv_append(array, fields_to_json(key, &entry));
	}
	return array;
}

static struct json_object *callees_to_json(const void *parts)
{
	static const struct field key[] = { { "name", AT(comparison, name) },
					    { .members = change_fields },
					    { "old_runs", AT(comparison, old_count) },
					    { "new_runs", AT(comparison, new_count) },
					    {} };

	return code_to_json(parts, key);
}

static struct json_object *maps_to_json(const void *parts)
{
	static const struct field key[] = { { "name", AT(comparison, name) },
					    { "type", AT(comparison, type) },
					    { .members = change_fields },
					    { "old_calls", AT(comparison, old_count) },
					    { "new_calls", AT(comparison, new_count) },
					    {} };

	return code_to_json(parts, key);
}

static const struct field fields[] = {
	{ .members = schema_fields },
	{ "target", VIA(comparison, target, target_fields) },
	{ "metric", AT(comparison, metric) },
	{ "unit", AT(comparison, in_ns), .to_json = unit_to_json },
	{ .members = change_fields },
	{ "notes", AT(comparison, notes) },
	{ "stat", AT(comparison, stat), .optional = true },
	{ "old_run_cnt", AT(comparison, old_runs), .optional = true },
	{ "new_run_cnt", AT(comparison, new_runs), .optional = true },
	{ "by_ret", AT(comparison, by_ret), .optional = true, .to_json = returns_to_json,
	  .shown = parts_shown },
	{ "by_func", AT(comparison, places[PLACE_FUNC]), .optional = true, .to_json = funcs_to_json,
	  .shown = parts_shown },
	{ "by_line", AT(comparison, places[PLACE_LINE]), .optional = true, .to_json = lines_to_json,
	  .shown = parts_shown },
	{ "by_callee", AT(comparison, code[CODE_CALLEES]), .optional = true,
	  .to_json = callees_to_json, .shown = parts_shown },
	{ "by_map", AT(comparison, code[CODE_MAPS]), .optional = true, .to_json = maps_to_json,
	  .shown = parts_shown },
	{},
};

static void list_rows(const void *result, const struct row_writer *writer)
{
	const struct comparisons *all = result;

	vec_for(row, &all->rows) {
		struct comparison whole = *row;

		whole.notes = notes_joined(&row->notes, &all->warnings);
		row_put(writer, &whole);
		notes_clear(&whole.notes);
	}
}

static bool is_exact(const struct comparison *row)
{
	return row->half_width == 0 &&
	       (metric_is_exact(row->metric) || !strcmp(row->metric, "runs"));
}

static const char *verdict_words(const struct comparison *row)
{
	if (row->verdict != VERDICT_UNCLEAR)
		return verdict_name(row->verdict);
	if (!comparison_is_whole(row))
		return "not measured";
	return is_exact(row) ? "no change" : "no clear change";
}

/* Enough to show a rare event, such as 0.004 misses a run, and any change of an exact figure. */
static int decimals_for(const struct comparison *row)
{
	double difference = fabs(row->new - row->old);
	double larger = fmax(row->old, row->new);

	if (is_exact(row) && difference > 0 && difference < 0.1)
		return decimals_to_show(difference);
	return larger > 0 && larger < 1 ? 3 : 1;
}

/* Whether any row has an interval to show. */
static bool has_noise(const struct comparisons *all)
{
	vec_for(row, &all->rows) {
		if (!is_exact(row))
			return true;
	}
	return false;
}

static void change_heading(struct table *table, bool noise)
{
	table_heading(table, noise ? ">old|>new|>change|>95% interval|verdict"
				   : ">old|>new|>change|verdict");
}

static void change_cells(struct table *table, const struct output *output,
			 const struct comparison *row, bool noise)
{
	table_end_line(table);
	table_cost(table, output, row->in_ns, row->old, decimals_for(row));
	table_cost(table, output, row->in_ns, row->new, decimals_for(row));
	if (isfinite(row->change))
		table_right(table, "%+.*f%%",
			    is_exact(row) && fabs(row->change) < 0.001
				    ? decimals_to_show(100 * row->change)
				    : 1,
			    100 * row->change);
	else
		table_right(table, "-");
	if (noise && isfinite(row->ci95[0]) && isfinite(row->ci95[1]) && !is_exact(row))
		table_right(table, "%+.1f%% to %+.1f%%", 100 * row->ci95[0], 100 * row->ci95[1]);
	else if (noise)
		table_right(table, "-");
	table_left(table, "%s", verdict_words(row));
}

static char *name_metric(const struct comparison *row)
{
	return xasprintf("%s%s%s", row->metric, row->stat ? " " : "", row->stat ?: "");
}

static void add_line(struct table *table, const struct output *output, const struct comparison *row,
		     const char *name, bool noise)
{
	const struct target *target = row->target;
	const char *place = target->prog ?: target->kind->code != CODE_BPF ? target->binary : NULL;
	AUTO_FREE char *metric = name_metric(row);

	change_cells(table, output, row, noise);
	table_left(table, "%s", metric);
	table_left(table, "%s%s%s%s%s", name, target->source ? "  " : "", target->source ?: "",
		   place ? "  in " : "", place ?: "");
}

static void print_caption(const struct comparison *row, const char *name, const char *what,
			  FILE *out)
{
	AUTO_FREE char *metric = name_metric(row);
	AUTO_FREE char *caption = xasprintf("%s: %s %s", name, metric, what);

	fputc('\n', out);
	text_put(out, caption);
	fputc('\n', out);
}

static void print_returns(const struct comparison *row, const char *name, bool noise,
			  struct output *output)
{
	struct table table = {};

	print_caption(row, name, dimensions[BY_RET].heading, output->file);
	change_heading(&table, noise);
	table_heading(&table, ">ret");
	vec_for(part, &row->by_ret) {
		change_cells(&table, output, part, noise);
		table_right(&table, "%lld", part->ret);
		table_left(&table, "%s", target_verdict(row->target, part->ret) ?: "");
	}
	table_print(&table, output);
}

static void difference_cells(struct table *table, const struct output *output,
			     const struct comparison *part)
{
	double difference = part->new - part->old;
	int decimals = decimals_to_show(difference);

	table_end_line(table);
	table_cost(table, output, part->in_ns, part->old, decimals);
	table_cost(table, output, part->in_ns, part->new, decimals);
	table_right(table, "%s%s", difference >= 0 ? "+" : "",
		    digits_cost(false, part->in_ns, difference, decimals).text);
}

static void print_places(const struct comparison *row, const char *name, enum place_kind kind,
			 struct output *output)
{
	struct table table = {};

	print_caption(row, name, place_captions[kind], output->file);
	table_heading(&table, ">old|>new|>difference");
	place_heading(&table, kind);
	vec_for(part, &row->places[kind]) {
		difference_cells(&table, output, part);
		place_cells(&table, kind, part->line);
	}
	table_print(&table, output);
}

static void print_code(const struct comparison *row, const char *name, enum code_kind kind,
		       struct output *output)
{
	const struct comparison_parts *parts = &row->code[kind];
	bool is_of_maps = kind == CODE_MAPS;
	AUTO_FREE char *caption =
		xasprintf("%s%s", dimensions[dimension_of_code(kind)].heading,
			  is_of_maps || parts->of_own_runs ? "" : ", per entry run");
	struct table table = {};

	print_caption(row, name, caption, output->file);
	table_heading(&table, ">old|>new|>difference");
	if (parts->has_counts)
		table_heading(&table, is_of_maps ? ">old calls|>new calls" : ">old runs|>new runs");
	table_heading(&table, is_of_maps ? "map|type" : "callee");
	vec_for(part, parts) {
		int decimals = MAX(decimals_to_show(part->new_count - part->old_count), 2);

		difference_cells(&table, output, part);
		if (parts->has_counts) {
			table_real(&table, output, part->old_count, decimals);
			table_real(&table, output, part->new_count, decimals);
		}
		table_left(&table, "%s", part->name);
		table_left(&table, "%s", part->type ?: "");
	}
	table_print(&table, output);
}

static void print_notes(const struct comparisons *all, struct short_names *names, FILE *out)
{
	struct note_list list = { .names_shown = 1 };

	vec_for(row, &all->rows) {
		AUTO_FREE char *name = xasprintf("%s of %s", row->metric,
						 short_names_get(names, row->target->name));

		vec_for(note, &row->notes) {
			if (!note_has_trait(note->id, TRAIT_REPEATS_ERROR))
				note_list_add(&list, row, name, note_code(note->id), NULL, "%s",
					      note->text);
		}
	}
	fputs(list.lines.count ? "\n" : "", out);
	note_list_print(&list, all->rows.count, out);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct comparisons *all = result;
	struct output *output = printer->output;
	AUTO(short_names_clear) struct short_names names = {};
	bool noise = has_noise(all);
	struct table table = {};

	if (!all->rows.count) {
		fputs("neither result holds a cost\n", output->file);
		return;
	}
	for (size_t i = 0; output->document && i < all->failures.count; i++) {
		fputs("Failed: ", output->file);
		text_put(output->file, all->failures.items[i]);
		fputc('\n', output->file);
	}
	vec_for(row, &all->rows)
		short_names_add_target(&names, row->target);
	change_heading(&table, noise);
	table_heading(&table, "metric|target");
	vec_for(row, &all->rows) {
		add_line(&table, output, row, short_names_get(&names, row->target->name), noise);
		table_set_subject(&table, 1 + (row - all->rows.items), row->target->name);
	}
	table_print(&table, output);
	vec_for(row, &all->rows) {
		const char *name = short_names_get(&names, row->target->name);

		output_set_subject(output, 1 + (row - all->rows.items));
		if (row->by_ret.shown)
			print_returns(row, name, noise, output);
		for (enum code_kind kind = 0; kind < CODE_KINDS; kind++) {
			if (row->code[kind].count)
				print_code(row, name, kind, output);
		}
		for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++) {
			if (row->places[kind].count)
				print_places(row, name, kind, output);
		}
	}
	output_set_subject(output, 0);
	print_notes(all, &names, output->file);
}

const struct row_kind comparison_rows = { fields, list_rows, .write_text = write_text };
