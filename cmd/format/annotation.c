// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/annotation.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/csv.h"
#include "format/json.h"
#include "format/table.h"

/* Fixed, so that every interval has the same columns. New ones go at the end. */
static const char *const columns[] = {
	"schema",   "timestamp",   "duration_ns", "host.name", "host.kernel", "host.arch",
	"host.cpu", "target.kind", "target.name", "target.id", "target.tag",  "target.type",
	"metric",   "unit",	   "method",	  "function",  "file",	      "line",
	"source",   "samples",	   "value",	  "share",     "ci95",	      "total_share",
	"calls",    "notes",	   "error",	  NULL,
};

char *annotation_place(const struct source_line *line)
{
	const char *slash = line->number ? strrchr(line->file, '/') : NULL;

	if (!line->number)
		return xstrdup("-");
	return xasprintf("%s:%u", slash ? slash + 1 : line->file, line->number);
}

static void set_cost(struct json_object *object, const struct annotation *annotation,
		     struct tick cost, bool known)
{
	jv_set(object, "samples", jv_u64(cost.samples));
	jv_set(object, "value", known ? jv_u64(cost.value) : NULL);
	jv_set(object, "share", known ? jv_real(annotation_share(annotation, cost)) : NULL);
}

static struct json_object *calls_to_json(const struct annotation *annotation,
					 const struct annotated_line *line)
{
	struct json_object *array = jv_array();

	vec_for(call, &line->calls) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, "name", jv_text(call->name));
		set_cost(object, annotation, call->cost, true);
	}
	return array;
}

static struct json_object *line_to_json(const struct annotation *annotation,
					const struct annotated_prog *prog,
					const struct annotated_line *line)
{
	AUTO(notes_clear) struct notes notes = {};
	struct json_object *object = jv_object();
	bool known = !prog->error && annotation->root.total.samples;
	struct json_object *interval = known ? jv_array() : NULL;
	double ci95[2];

	jv_set(object, "schema", jv_u64(SCHEMA_VERSION));
	jv_set(object, "timestamp", jv_timestamp(annotation->timestamp_ns));
	jv_set(object, "duration_ns", jv_u64(annotation->duration_ns));
	jv_set(object, "host", jv_machine(&annotation->machine));
	jv_set(object, "target", jv_target(prog->target));
	jv_set(object, "metric", jv_text(annotation->metric->name));
	jv_set(object, "unit", jv_text(annotation->metric->unit));
	jv_set(object, "method", jv_text("sample"));
	jv_set(object, "function", jv_text(line->line->function));
	jv_set(object, "file", jv_text(line->line->file));
	jv_set(object, "line", line->line->number ? jv_u64(line->line->number) : NULL);
	jv_set(object, "source", jv_text(line->line->text));
	set_cost(object, annotation, line->cost, known);
	annotation_ci95(annotation, line->cost, ci95);
	if (jv_set(object, "ci95", interval)) {
		jv_append(interval, jv_real(ci95[0]));
		jv_append(interval, jv_real(ci95[1]));
	}
	jv_set(object, "total_share",
	       known ? jv_real(annotation_share(annotation, line->total)) : NULL);
	jv_set(object, "calls", calls_to_json(annotation, line));
	notes_merge(&notes, &prog->notes);
	notes_merge(&notes, &annotation->notes);
	jv_set(object, "notes", jv_notes(&notes));
	if (prog->error)
		jv_set(object, "error", jv_text(prog->error));
	return object;
}

static struct json_object *lines_to_json(const struct annotation *annotation)
{
	static const struct source_line nowhere;
	static const struct annotated_line no_line = { .line = &nowhere };
	struct json_object *array = jv_array();

	vec_for(prog, &annotation->progs) {
		if (!prog->lines.count && annotation_shows(prog))
			jv_append(array, line_to_json(annotation, prog, &no_line));
		vec_for(line, &prog->lines)
			jv_append(array, line_to_json(annotation, prog, line));
	}
	return array;
}

static void write_json(const struct printer *printer, const struct annotation *annotation)
{
	AUTO_JSON struct json_object *array = lines_to_json(annotation);

	jv_print(printer->output->file, array, printer->pretty && !printer->intervals);
}

static void write_csv(const struct printer *printer, const struct annotation *annotation)
{
	AUTO_JSON struct json_object *array = lines_to_json(annotation);

	if (!printer->printed)
		csv_put_header(printer->output->file, columns);
	for (size_t i = 0; i < json_object_array_length(array); i++)
		csv_put_object(printer->output->file, columns, json_object_array_get_idx(array, i));
}

static void add_share(struct table *table, const struct annotation *annotation, struct tick tick)
{
	table_right(table, "%.1f%%", 100 * annotation_share(annotation, tick));
}

/* The columns that only a program with subprograms needs. */
struct layout {
	bool totals;
	bool functions;
};

static void add_line(struct table *table, const struct annotation *annotation,
		     const struct annotated_line *line, struct layout layout,
		     const struct output *output)
{
	AUTO_FREE char *place = annotation_place(line->line);
	size_t blanks = 3 + layout.totals + layout.functions;

	add_share(table, annotation, line->cost);
	if (layout.totals)
		add_share(table, annotation, line->total);
	table_count(table, output, line->cost.samples);
	if (layout.functions)
		table_left(table, "%s", line->line->function);
	table_left(table, "%s", place);
	table_left(table, "%s", line->line->text ?: "");
	table_end_line(table);
	vec_for(call, &line->calls) {
		for (size_t i = 0; i < blanks; i++)
			table_left(table, "%s", "");
		table_left(table, "  %5.1f%% in %s", 100 * annotation_share(annotation, call->cost),
			   call->name);
		table_end_line(table);
	}
}

static void print_lines(const struct annotation *annotation, const struct annotated_prog *prog,
			struct output *output)
{
	struct layout layout = {};
	struct table table = {};

	vec_for(line, &prog->lines) {
		layout.totals |= line->total.samples != line->cost.samples;
		layout.functions |= strcmp(line->line->function, prog->target->name) != 0;
	}
	table_right(&table, "share");
	if (layout.totals)
		table_right(&table, "total");
	table_right(&table, "samples");
	if (layout.functions)
		table_left(&table, "function");
	table_left(&table, "line");
	table_left(&table, "source");
	table_end_line(&table);
	vec_for(line, &prog->lines)
		add_line(&table, annotation, line, layout, output);
	fputc('\n', output->file);
	table_print(&table, output);
}

static void print_notes(const struct notes *notes, FILE *out)
{
	vec_for(note, notes) {
		fputs("note: ", out);
		text_put(out, note->text);
		fprintf(out, " (%s)\n", note_code(note->id));
	}
}

static void print_prog(const struct annotation *annotation, const struct annotated_prog *prog,
		       struct output *output)
{
	struct digits samples = digits_count(output->terminal, prog->cost.samples);
	AUTO_FREE char *name = text_printable(prog->target->name);
	AUTO_FREE char *metric = text_printable(annotation->metric->name);

	fprintf(output->file, "%s  id %u  %s  %.1f s", name, prog->target->id, prog->target->type,
		(double)annotation->duration_ns / NS_PER_S);
	if (prog->error) {
		fprintf(output->file, "\nnote: not sampled: %s\n", prog->error);
		return;
	}
	fprintf(output->file, "  %s sample%s of %s", samples.text,
		prog->cost.samples == 1 ? "" : "s", metric);
	if (prog->cost.samples != annotation->root.total.samples)
		fprintf(output->file, "  %.1f%%", 100 * annotation_share(annotation, prog->cost));
	fputc('\n', output->file);
	if (prog->lines.count)
		print_lines(annotation, prog, output);
	print_notes(&prog->notes, output->file);
}

static void write_text(const struct printer *printer, const struct annotation *annotation)
{
	FILE *out = printer->output->file;
	size_t shown = 0;
	size_t hidden;

	vec_for(prog, &annotation->progs) {
		if (!annotation_shows(prog))
			continue;
		if (shown++ || printer->printed)
			fputc('\n', out);
		print_prog(annotation, prog, printer->output);
	}
	print_notes(&annotation->notes, out);
	hidden = annotation->progs.count - shown;
	if (hidden)
		fprintf(out, "%zu program%s had no samples\n", hidden, hidden > 1 ? "s" : "");
}

static const struct {
	void (*write)(const struct printer *printer, const struct annotation *annotation);
	bool cumulative;
	bool lacks_notes;
} formats[] = {
	[FORMAT_TEXT] = { .write = write_text },
	[FORMAT_JSON] = { .write = write_json },
	[FORMAT_CSV] = { .write = write_csv },
	[FORMAT_FOLDED] = { .write = flame_write_folded, .lacks_notes = true },
	[FORMAT_SVG] = { .write = flame_write_svg, .cumulative = true, .lacks_notes = true },
};

bool annotation_is_cumulative(enum format_id format)
{
	return formats[format].cumulative;
}

static void warn_of_notes(const struct annotation *annotation)
{
	vec_for(prog, &annotation->progs) {
		vec_for(note, &prog->notes) {
			if (annotation_shows(prog))
				log_warn("%s: %s", prog->target->name, note->text);
		}
	}
	vec_for(note, &annotation->notes)
		log_warn("%s", note->text);
}

static bool shows_any(const struct annotation *annotation)
{
	vec_for(prog, &annotation->progs) {
		if (annotation_shows(prog))
			return true;
	}
	return false;
}

int annotation_write(struct printer *printer, const struct annotation *annotation)
{
	/* Rows carry the notes, so without rows those go to stderr too. */
	bool empty = printer->format != FORMAT_TEXT && !shows_any(annotation);

	if (formats[printer->format].cumulative && printer->printed) {
		int err = output_restart(printer->output);

		if (err)
			return err;
	}
	formats[printer->format].write(printer, annotation);
	if (empty && !printer->intervals)
		log_warn(
			"no sample fell in the selected programs; give them work, or run for longer");
	if (empty || formats[printer->format].lacks_notes)
		warn_of_notes(annotation);
	printer->printed++;
	return output_flush(printer->output);
}
