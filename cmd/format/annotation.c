// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/annotation.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/common_fields.h"
#include "format/flame.h"
#include "format/text/notes.h"
#include "format/table.h"

static bool is_listed(const struct annotation *annotation, const struct annotated_prog *prog,
		      const struct annotated_line *line)
{
	return !annotation->limit || line - prog->lines.items < annotation->limit;
}

/* The cost of a line, or of one of its calls. */
struct cost_share {
	const char *name; /* of the call */
	const char *map;
	bool known;
	struct sample_sum cost;
	double share;
};

static const struct field share_fields[] = {
	{ "samples", AT(cost_share, cost.samples) },
	{ "value", AT(cost_share, cost.value), KNOWN_IF(cost_share, known) },
	{ "share", AT(cost_share, share), KNOWN_IF(cost_share, known) },
	{},
};

struct line_row {
	struct period period;
	const struct annotation *annotation;
	const struct annotated_line *line;
	struct annotated_prog prog; /* borrowed, but for `notes`, which has the annotation's too */
	const struct metric *metric;
	const char *method;
	struct source_line source;
	struct cost_share own;
	double ci95[2];
	double total_share;
};

static struct json_object *calls_to_json(const void *member)
{
	static const struct field fields[] = { { "name", AT(cost_share, name) },
					       { .members = share_fields },
					       { "map", AT(cost_share, map), .optional = true },
					       {} };
	const struct line_row *row = member;
	struct json_object *array = jv_array();

	vec_for(call, &row->line->calls) {
		const char *on = strstr(call->name, ANNOTATION_ON_MAP);
		AUTO_FREE char *name =
			xasprintf("%.*s", on ? (int)(on - call->name) : -1, call->name);
		struct cost_share share = { name, on ? on + strlen(ANNOTATION_ON_MAP) : NULL, true,
					    call->cost,
					    annotation_share(row->annotation, call->cost) };

		jv_append(array, fields_to_json(fields, &share));
	}
	return array;
}

static const struct field line_fields[] = {
	{ AT(line_row, period), .members = period_fields },
	{ "target", VIA(line_row, prog.target, prog_fields) },
	{ VIA(line_row, metric, metric_fields) },
	{ "method", AT(line_row, method) },
	{ "function", AT(line_row, source.function) },
	{ "file", AT(line_row, source.file) },
	{ "line", AT(line_row, source.number), .zero_is_null = true },
	{ "source", AT(line_row, source.text) },
	{ AT(line_row, own), .members = share_fields },
	{ "ci95", AT(line_row, ci95), KNOWN_IF(line_row, own.known), .to_json = interval_to_json },
	{ "total_share", AT(line_row, total_share), KNOWN_IF(line_row, own.known) },
	{ "calls", .to_json = calls_to_json },
	{ "notes", AT(line_row, prog.notes) },
	{ "error", AT(line_row, prog.error), .optional = true },
	{},
};

static void put_line(const struct row_writer *writer, const struct annotation *annotation,
		     const struct annotated_prog *prog, const struct annotated_line *line)
{
	struct line_row row = {
		.period = { annotation->timestamp_ns, annotation->duration_ns,
			    &annotation->machine },
		.annotation = annotation,
		.line = line,
		.prog = *prog,
		.metric = annotation->metric,
		.method = "sample",
		.source = *line->line,
		.own = { NULL, NULL, !prog->error && annotation->root.total.samples, line->cost,
			 annotation_share(annotation, line->cost) },
		.total_share = annotation_share(annotation, line->total),
	};

	annotation_ci95(annotation, line->cost, row.ci95);
	row.prog.notes = notes_joined(&prog->notes, &annotation->notes);
	row_put(writer, &row);
	notes_clear(&row.prog.notes);
}

static void list_lines(const void *result, const struct row_writer *writer)
{
	static const struct source_line nowhere;
	const struct annotation *annotation = result;

	vec_for(prog, &annotation->progs) {
		if (!prog->lines.count && annotation_shows(prog))
			put_line(writer, annotation, prog,
				 &(struct annotated_line){ .line = &nowhere });
		vec_for(line, &prog->lines) {
			if (is_listed(annotation, prog, line))
				put_line(writer, annotation, prog, line);
		}
	}
}

static void add_share(struct table *table, const struct annotation *annotation,
		      struct sample_sum sum)
{
	table_share(table, annotation_share(annotation, sum));
}

/* The columns that only a program with subprograms needs. */
struct extras {
	bool totals;
	bool functions;
};

static void add_line(struct table *table, const struct annotation *annotation,
		     const struct annotated_line *line, struct extras extras,
		     const struct output *output)
{
	AUTO_FREE char *location = source_line_location(line->line);

	add_share(table, annotation, line->cost);
	if (extras.totals)
		add_share(table, annotation, line->total);
	table_count(table, output, line->cost.samples);
	if (extras.functions)
		table_left(table, "%s", line->line->function);
	table_left(table, "%s", location);
	table_left(table, "%s", line->line->text ?: "");
	table_end_line(table);
	vec_for(call, &line->calls) {
		table_blanks(table, 3 + extras.totals + extras.functions);
		table_left(table, "  %5.1f%% in %s", 100 * annotation_share(annotation, call->cost),
			   call->name);
		table_end_line(table);
	}
}

static void print_lines(const struct annotation *annotation, const struct annotated_prog *prog,
			struct output *output)
{
	struct extras extras = {};
	struct table table = {};

	vec_for(line, &prog->lines) {
		extras.totals |= line->total.samples != line->cost.samples;
		extras.functions |= strcmp(line->line->function, prog->target->name) != 0;
	}
	table_right(&table, "share");
	if (extras.totals)
		table_right(&table, "total");
	table_right(&table, "samples");
	if (extras.functions)
		table_left(&table, "function");
	table_heading(&table, "line|source");
	table_end_line(&table);
	vec_for(line, &prog->lines) {
		if (is_listed(annotation, prog, line))
			add_line(&table, annotation, line, extras, output);
	}
	fputc('\n', output->file);
	table_print(&table, output);
	if (annotation->limit && prog->lines.count > annotation->limit)
		fprintf(output->file, "%zu more past the limit\n",
			prog->lines.count - annotation->limit);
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
		fputc('\n', output->file);
		note_print(output->file, "not sampled: %s", prog->error);
		return;
	}
	fprintf(output->file, "  %s sample%s of %s", samples.text,
		prog->cost.samples == 1 ? "" : "s", metric);
	if (prog->cost.samples != annotation->root.total.samples)
		fprintf(output->file, "  %.1f%%", 100 * annotation_share(annotation, prog->cost));
	fputc('\n', output->file);
	if (prog->lines.count)
		print_lines(annotation, prog, output);
	notes_print(&prog->notes, output->file);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct annotation *annotation = result;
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
	notes_print(&annotation->notes, out);
	hidden = annotation->progs.count - shown;
	if (hidden)
		fprintf(out, "%zu program%s had no samples\n", hidden, hidden > 1 ? "s" : "");
}

const struct row_kind annotation_rows = { line_fields, list_lines, .write_text = write_text };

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

static int draw(struct printer *printer, const struct annotation *annotation)
{
	AUTO_FREE char *title =
		xasprintf("Where BPF programs spend their %s", annotation->metric->name);
	AUTO_FREE char *subtitle =
		xasprintf("%llu samples in %.1f s on %s, Linux %s", annotation->root.total.samples,
			  (double)annotation->duration_ns / NS_PER_S, annotation->machine.name,
			  annotation->machine.kernel);

	return printer_draw(printer,
			    &(struct flame){ &annotation->root, title, subtitle, annotation->metric,
					     .sampled = true, .of_programs = true },
			    &annotation_rows, annotation);
}

int annotation_write(struct printer *printer, const struct annotation *annotation)
{
	/* Rows carry the notes, so without rows those go to stderr too. */
	bool empty = printer->format != FORMAT_TEXT && !shows_any(annotation);
	bool draws = formats[printer->format]->draws;
	int err = draw(printer, annotation);

	if (empty && !printer->intervals)
		log_warn(
			"no sample fell in the selected programs; give them work, or run for longer");
	if (empty || draws)
		warn_of_notes(annotation);
	return err;
}
