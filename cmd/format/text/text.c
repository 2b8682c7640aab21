// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The format `text`, and a report in it: a block for one target, or a table for many. */
#include "base/text.h"

#include <math.h>

#include "base/clock.h"
#include "format/text/bars.h"
#include "format/text/footer.h"
#include "format/text/owners.h"
#include "format/text/places.h"
#include "format/records.h"
#include "format/report_rows.h"
#include "format/short_names.h"
#include "format/table.h"

static const struct ratio {
	const char *numerator;
	const char *denominator;
	double scale;
	const char *words;
} ratios[] = {
	{ "instructions", "cycles", 1, "insns per cycle" },
	{ "llc_misses", "instructions", 1e6, "LLC misses per million insns" },
	{ "itlb_misses", "instructions", 1e6, "itlb misses per million insns" },
	{ "dtlb_misses", "instructions", 1e6, "dtlb misses per million insns" },
	{ "branch_misses", "branches", 100, "% of branches" },
	{ "cache_misses", "cache_references", 100, "% of cache references" },
};

/* The optional columns that some row needs. */
struct extras {
	bool per_entry_run;
	bool costs; /* of runs, and not only figures from loading */
	bool range;
	bool p999; /* the rows are sorted by it */
	bool shares;
	bool self;
	bool self_total; /* the rows are sorted by it */
	bool ci95;
	bool hooks;
	bool estimates;
	bool per_call;
	bool methods; /* they differ */
	bool binaries; /* they differ */
};

static const char *binary_of(const struct target *target)
{
	return target->kind->code != CODE_BPF ? target->binary ?: "" : "";
}

static struct extras extras_of(const struct report *report)
{
	struct extras extras = { .per_call = report->within != NULL,
				 .p999 = report->view.sort == SORT_P999 };

	extras.per_entry_run = report->rows.count != 0;
	vec_for(row, &report->rows) {
		extras.per_entry_run &= row_is_per_entry_run(row);
		extras.costs |= !metric_is_from_load(row->metric);
		extras.range |= row->per_run.has_range && !metric_is_from_load(row->metric);
		extras.shares |= row->has_share && row->metric->source != METRIC_RUNS;
		extras.self |= row->has_self && row->self_mean != row->per_run.mean;
		extras.self_total |= row->has_self_total && report->view.sort == SORT_SELF_TOTAL;
		extras.ci95 |= row->has_ci95 && (!row->resolution || row->is_estimate);
		extras.hooks |= row->hook.cost.done;
		extras.estimates |= row->has_run_cnt_ci95;
		extras.methods |= strcmp(row->method, report->rows.items->method) != 0;
		extras.binaries |=
			strcmp(binary_of(row->target), binary_of(report->rows.items->target)) != 0;
	}
	return extras;
}

/* The name, and what tells it from others of that name. */
static char *describe(const struct target *target, const char *name, bool with_binary)
{
	const char *binary = with_binary ? target->binary : NULL;

	if (target->prog)
		return xasprintf("%s  in %s  id %u", name, target->prog, target->id);
	if (target->id)
		return xasprintf("%s  id %u  %s", name, target->id, target->type ?: "");
	return xasprintf("%s%s%s%s%s%s%s", name, target->source ? "  " : "", target->source ?: "",
			 binary ? "  " : "", binary ?: "", target->type ? "  " : "",
			 target->type ?: "");
}

static void cost_heading(struct table *table, const struct extras *extras)
{
	if (extras->costs)
		table_right(table, extras->per_entry_run ? "per entry run" : "per run");
	if (extras->ci95)
		table_right(table, "+/-");
	if (extras->self)
		table_right(table, "self");
	if (extras->self_total)
		table_right(table, "self total");
	if (extras->range)
		table_heading(table, extras->p999 ? ">p50|>p99|>p999|>max" : ">p50|>p99|>max");
	if (extras->per_call)
		table_right(table, "per call");
	if (extras->hooks)
		table_heading(table, ">hook|>total with hook");
}

/* The cost of `runs` runs. One that the probes' drift could account for shows as an upper bound. */
static void cost_cell(struct table *table, const struct output *output, const struct row *row,
		      double cost, __u64 runs, int decimals)
{
	double resolution = row->resolution * (double)runs;
	bool in_ns = row_is_in_ns(row);

	if (cost < resolution) {
		double step = fmax(pow(10, floor(log10(cost + resolution)) - 2), 1);
		double bound = ceil((cost + resolution) / step) * step;

		table_right(table, "<%s", digits_cost(output->terminal, in_ns, bound, 0).text);
		table->cells.items[table->cells.count - 1].value = cost;
	} else {
		table_cost(table, output, in_ns, cost, decimals);
	}
}

/* A count keeps all its digits, which a double may not. */
static void sum_cell(struct table *table, const struct output *output, const struct row *row,
		     bool known, __u64 sum)
{
	if (known && row_is_in_ns(row))
		table_cost(table, output, true, (double)sum, 0);
	else
		table_count_if(table, output, known, sum);
}

static void cost_cells(struct table *table, const struct output *output,
		       const struct extras *extras, const struct report *report,
		       const struct row *row)
{
	const struct cost *cost =
		metric_is_from_load(row->metric) ? &(struct cost){} : &row->per_run;
	bool in_ns = row_is_in_ns(row);

	if (extras->costs)
		cost_cell(table, output, row, cost->has_mean ? cost->mean : NAN, 1, 1);
	if (extras->ci95)
		table_cost(table, output, in_ns, row->has_ci95 ? row->ci95[1] - cost->mean : NAN,
			   1);
	if (extras->self)
		cost_cell(table, output, row, row->has_self ? row->self_mean : NAN, 1, 1);
	if (extras->self_total)
		sum_cell(table, output, row, row->has_self_total, row->self_total);
	if (extras->range) {
		cost_cell(table, output, row, cost->has_range ? (double)cost->p50 : NAN, 1, 0);
		cost_cell(table, output, row, cost->has_range ? (double)cost->p99 : NAN, 1, 0);
		if (extras->p999)
			cost_cell(table, output, row, cost->has_range ? (double)cost->p999 : NAN, 1,
				  0);
		cost_cell(table, output, row, cost->has_range ? (double)cost->max : NAN, 1, 0);
	}
	if (extras->per_call)
		table_cost(table, output, in_ns, per_call_of(report, row).value, 1);
	if (extras->hooks) {
		table_cost(table, output, in_ns, row->hook.cost.done ? row->hook.cost.per_run : NAN,
			   1);
		sum_cell(table, output, row, row->hook.has_total, row->hook.total);
	}
}

static void comment_cell(struct table *table, const struct row *rows, size_t count,
			 const struct row *row)
{
	if (row->has_samples)
		table_left(table, " # %llu samples", row->samples);
	for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++) {
		for (const struct row *other = rows; other < rows + count; other++) {
			if (!strcmp(row->metric->name, ratio->numerator) && row->per_run.has_mean &&
			    !strcmp(other->metric->name, ratio->denominator) &&
			    other->per_run.mean > 0 &&
			    !notes_have(&other->notes, NOTE_NEAR_OVERHEAD))
				table_left(table, " # %.2f %s",
					   ratio->scale * row->per_run.mean / other->per_run.mean,
					   ratio->words);
		}
	}
}

/* The 95% interval of an estimated count, as changes of it. The caller frees it. */
static char *describe_estimate(const struct row *row)
{
	double runs = (double)row->run_cnt;
	double above = row->run_cnt_ci95[1] / runs;

	if (!row->has_run_cnt_ci95)
		return xstrdup("");
	if (!row->run_cnt)
		return xasprintf("up to %.0f", row->run_cnt_ci95[1]);
	return xasprintf(above < 2 ? "-%.0f%% +%.0f%%" : "-%.0f%% x%.1f",
			 ceil(100 * (1 - row->run_cnt_ci95[0] / runs)),
			 above < 2 ? ceil(100 * (above - 1)) : above);
}

/* `prog bench` counts in other runs than it times, and a total is of the runs that are shown. */
static void total_cell(struct table *table, const struct output *output, const struct row *row,
		       const struct row *first)
{
	bool other_runs = metric_is_counted(row->metric) && row->run_cnt != first->run_cnt;

	if (row->has_value && row->resolution)
		cost_cell(table, output, row, (double)row->value, row->run_cnt, 0);
	else
		sum_cell(table, output, row, row->has_value && !other_runs, row->value);
}

static void print_one(const struct report *report, const struct extras *extras,
		      struct output *output)
{
	const struct row *rows = report->rows.items;
	AUTO_FREE char *title = describe(rows->target, rows->target->name, true);
	AUTO_FREE char *estimate = describe_estimate(rows);
	struct table table = {};

	text_put(output->file, title);
	fprintf(output->file, "  %.1f s  %s\n\n", (double)report->duration_ns / NS_PER_S,
		rows->method);
	table_heading(&table, ">     total|");
	cost_heading(&table, extras);
	table_end_line(&table);
	if (extras->costs) {
		table_count_if(&table, output, rows->has_runs && !extras->per_entry_run,
			       rows->run_cnt);
		table_left(&table, "run_cnt%s%s", *estimate ? "  " : "", estimate);
	}
	if (extras->per_call) {
		table_blanks(&table, 1 + extras->ci95 + extras->self + extras->self_total +
					     (3 + extras->p999) * extras->range);
		table_real(&table, output, per_call_of(report, rows).runs, 1);
	}
	vec_for(row, &report->rows) {
		if (row->metric->source == METRIC_RUNS)
			continue;
		table_end_line(&table);
		total_cell(&table, output, row, rows);
		table_left(&table, "%s", row->metric->name);
		cost_cells(&table, output, extras, report, row);
		comment_cell(&table, rows, report->rows.count, row);
	}
	table_print(&table, output);
}

static void many_heading(struct table *table, const struct extras *extras, bool costs)
{
	table_right(table, "runs");
	if (extras->estimates)
		table_left(table, "estimate");
	if (extras->per_call)
		table_right(table, "per call");
	if (costs) {
		table_right(table, "total");
		if (extras->shares)
			table_right(table, extras->self || extras->self_total ? "self%%" : "share");
		table_left(table, "metric");
		cost_heading(table, extras);
	}
	if (extras->methods)
		table_left(table, "method");
	table_left(table, "target");
}

static void print_title(const struct report *report, const struct extras *extras, size_t targets,
			FILE *out)
{
	fprintf(out, "%zu target%s  ", targets, targets == 1 ? "" : "s");
	if (!extras->binaries && *binary_of(report->rows.items->target)) {
		text_put(out, binary_of(report->rows.items->target));
		fputs("  ", out);
	}
	fprintf(out, "%.1f s%s%s\n\n", (double)report->duration_ns / NS_PER_S,
		extras->methods ? "" : "  ", extras->methods ? "" : report->rows.items->method);
}

static void print_many(const struct report *report, const struct extras *extras,
		       struct short_names *names, struct output *output)
{
	struct table table = {};
	const struct row *leader = report->rows.items;
	size_t targets = 0;
	bool costs = false;

	vec_for(row, &report->rows)
		costs |= row->metric->source != METRIC_RUNS;
	many_heading(&table, extras, costs);
	vec_for(row, &report->rows) {
		bool first = row == report->rows.items || row->target != row[-1].target;
		const char *brief = short_names_get(names, row->target->name);
		AUTO_FREE char *name =
			first ? describe(row->target, brief, extras->binaries) : NULL;
		AUTO_FREE char *estimate = describe_estimate(row);

		if (row->is_folded || (!first && row->metric->source == METRIC_RUNS))
			continue;
		targets += first;
		leader = first ? row : leader;
		table_end_line(&table);
		if (first)
			table_count_if(&table, output,
				       row->has_runs && metric_needs_runs(row->metric) &&
					       !row_is_per_entry_run(row),
				       row->run_cnt);
		if (first && extras->estimates)
			table_left(&table, "%s", estimate);
		if (first && extras->per_call)
			table_real(&table, output, per_call_of(report, row).runs, 1);
		table_blanks(&table, first ? 0 : 1 + extras->estimates + extras->per_call);
		if (costs) {
			total_cell(&table, output, row, leader);
			if (extras->shares)
				table_share(&table, row->has_share ? row->share : NAN);
			table_left(&table, "%s", row->metric->name);
			cost_cells(&table, output, extras, report, row);
		}
		if (extras->methods)
			table_left(&table, "%s", first ? row->method : "");
		table_left(&table, "%s%s", name ?: "",
			   first && row_is_per_entry_run(row) && !extras->per_entry_run
				   ? "  (per entry run)"
				   : "");
		if (first)
			table_set_subject(&table, 1 + (row - report->rows.items),
					  row->target->name);
	}
	print_title(report, extras, targets, output->file);
	table_print(&table, output);
}

static void sampled_cells(struct table *table, const struct output *output, const struct row *row,
			  const struct sampled_time *time)
{
	double percent = 100 / (double)row->sampled.all;

	table_cost(table, output, true, time->known ? (double)time->value : NAN, 0);
	table_share(table, time->known ? time->share : NAN);
	if (row->sampled.known)
		table_right(table, "%.1f-%.1f%%", time->ci95[0] * percent,
			    fmin(time->ci95[1] * percent, 100));
	else
		table_right(table, "-");
}

/* Samples alone give no runs, and so no cost of one. */
static void print_sampled(const struct report *report, const struct extras *extras,
			  struct short_names *names, struct output *output)
{
	struct table table = {};
	size_t targets = 0;
	__u64 all_ns = 0;

	table_heading(&table, ">self|>share|>95% interval|>total|>share|>95% interval|target");
	vec_for(row, &report->rows) {
		AUTO_FREE char *name = describe(
			row->target, short_names_get(names, row->target->name), extras->binaries);

		if (row->is_folded || row->metric->source != METRIC_CPU_TIME)
			continue;
		targets++;
		all_ns = all_ns ?: row->sampled.all;
		table_end_line(&table);
		sampled_cells(&table, output, row, &row->sampled.self);
		sampled_cells(&table, output, row, &row->sampled.total);
		table_left(&table, "%s", name);
	}
	print_title(report, extras, targets, output->file);
	table_print(&table, output);
	fprintf(output->file, "\nshares are of the processes' CPU time: %s",
		digits_time((double)all_ns, 0).text);
}

static void print_caption(const struct row *row, const char *name, const char *what, FILE *out)
{
	fputc('\n', out);
	text_put(out, name);
	fputs(": ", out);
	text_put(out, row->metric->name);
	fprintf(out, " %s\n", what);
}

/* Whether `limit` leaves the entry in. Where they stand by key, it keeps those with the most runs.
 */
static bool is_shown(const struct row_slices *slices, const struct row_slice *slice, size_t limit)
{
	size_t ahead = 0;

	if (!limit || slices->dimension->ranked)
		return !limit || (size_t)(slice - slices->items) < limit;
	vec_for(other, slices)
		ahead += other->run_cnt > slice->run_cnt ||
			 (other->run_cnt == slice->run_cnt && other < slice);
	return ahead < limit;
}

static void print_slices(const struct report *report, const struct row *row, const char *name,
			 enum dimension by, struct output *output)
{
	const struct dimension_spec *dimension = &dimensions[by];
	const struct row_slices *slices = &row->by[by];
	struct extras extras = { .costs = true };
	struct table table = {};
	bool estimates = false;
	bool calls = false;
	double all = 0;

	if (!report->view.by[by] || !slices->count ||
	    (row->error && row->has_runs && report->rows.count > 1))
		return;
	vec_for(slice, slices) {
		extras.range |= row->per_run.has_range && slice->per_run.has_range;
		estimates |= slice->runs_half > 0;
		calls |= slice->has_calls;
		all += slice->has_value ? (double)slice->value : 0;
	}
	all = fmax(all, (double)row->value);
	print_caption(row, name, dimension->heading, output->file);
	if (!dimension->known_by_name)
		table_right(&table, "  %s", dimension->key);
	if (slices->has_packets)
		table_right(&table, "packets");
	if (!dimension->of_calls || calls)
		table_right(&table, calls ? "calls per run" : "runs");
	if (estimates)
		table_right(&table, "+/-");
	if (dimension->ranked)
		table_heading(&table, ">total|>share");
	extras.per_entry_run = dimension->of_calls && row_is_per_entry_run(row);
	cost_heading(&table, &extras);
	if (by == BY_CALLEE)
		table_right(&table, "per entry run");
	vec_for(slice, slices) {
		AUTO_FREE char *key = row_slice_key(slices, slice);
		const char *detail = slice->source ?: slice->type;
		const struct row part = { .metric = row->metric,
					  .has_value = slice->has_value,
					  .run_cnt = slice->run_cnt,
					  .value = slice->value,
					  .per_run = slice->per_run,
					  .resolution = row->resolution };

		if (!is_shown(slices, slice, report->view.limit))
			continue;
		table_end_line(&table);
		if (!dimension->known_by_name)
			table_right(&table, "%s", key ?: "-");
		if (slices->has_packets)
			table_count(&table, output, slice->packets);
		if (calls)
			table_real(&table, output, slice->has_calls ? slice->calls : NAN, 2);
		else if (!dimension->of_calls)
			table_count_if(&table, output, slice->has_runs, slice->run_cnt);
		if (estimates)
			table_share(&table, slice->runs_half
						    ? slice->runs_half / (double)slice->run_cnt
						    : NAN);
		if (dimension->ranked) {
			total_cell(&table, output, &part, &part);
			table_share(&table,
				    slice->has_value ? (double)slice->value / fmax(all, 1) : NAN);
		}
		cost_cells(&table, output, &extras, report, &part);
		if (by == BY_CALLEE)
			cost_cell(&table, output, &part,
				  slice->has_value && row->run_cnt
					  ? (double)slice->value / (double)row->run_cnt
					  : NAN,
				  1, 1);
		table_left(&table, "%s%s%s", slice->name ?: "", detail ? "  " : "", detail ?: "");
	}
	table_print(&table, output);
	if (report->view.limit && slices->count > report->view.limit)
		fprintf(output->file, "  and %zu more\n", slices->count - report->view.limit);
}

static void print_time_of_day(const struct printer *printer, const struct report *report)
{
	time_t seconds = (time_t)(report->timestamp_ns / NS_PER_S);
	struct tm local;
	char text[32];

	strftime(text, sizeof(text), "%T", localtime_r(&seconds, &local));
	fprintf(printer->output->file, "%s%s  ", printer->printed ? "\n" : "", text);
}

void report_write_text(const struct printer *printer, const void *result)
{
	const struct report *report = result;
	struct extras extras = extras_of(report);
	struct output *output = printer->output;
	AUTO(short_names_clear) struct short_names names = {};

	vec_for(row, &report->rows)
		short_names_add_target(&names, row->target);
	if (printer->intervals)
		print_time_of_day(printer, report);
	if (!report->rows.count)
		fprintf(output->file, "nothing %s in %.1f s\n",
			report->folded || notes_have(&report->notes, NOTE_SAMPLED_SELF)
				? "was sampled"
				: "ran",
			(double)report->duration_ns / NS_PER_S);
	else if (report->rows.items->sampled.is_all)
		print_sampled(report, &extras, &names, output);
	else if (report->view.group_owner)
		owners_print(report, output);
	else if (report_rows_of_target(report, report->rows.items) == report->rows.count)
		print_one(report, &extras, output);
	else
		print_many(report, &extras, &names, output);
	vec_for(row, &report->rows) {
		const char *name = short_names_get(&names, row->target->name);

		if (row == report->rows.items || row->target != row[-1].target)
			output_set_subject(output, 1 + (row - report->rows.items));
		for_each_dimension(by)
			print_slices(report, row, name, DIMENSION_COUNT - 1 - by, output);
		for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++) {
			if (!row->places[kind].count)
				continue;
			print_caption(row, name, place_captions[kind], output->file);
			places_print(row, kind, output);
		}
		if (row->histogram.count) {
			print_caption(row, name, "per run", output->file);
			bars_print(row, output);
		}
	}
	output_set_subject(output, 0);
	if (report->rows.count)
		fputc('\n', output->file);
	if (report->within) {
		fprintf(output->file, "within %llu calls of ", report->within_calls);
		text_put(output->file, report->within->name);
		fputc('\n', output->file);
	}
	footer_print(report, &names, output);
}

/* Each kind of row has a layout of its own. */
static void write_text(const struct printer *printer, const struct row_kind *kind,
		       const void *result)
{
	kind->write_text(printer, result);
}

const struct format format_text = { .write = write_text, .records = &records_text };
