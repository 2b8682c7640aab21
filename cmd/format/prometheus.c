// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/prometheus.h"

#include <math.h>

#include "base/clock.h"
#include "format/format.h"

#define ATTACHMENTS_IN_A_LABEL 4

/* A metric family. HELP and TYPE are printed with its first sample, so an empty one is left out. */
struct family {
	FILE *out;
	const char *name;
	const char *type;
	const char *help;
	bool seconds; /* the values are in ns */
	bool begun;
};

/* The registry's metrics that share families: a named one alone, or all other events by a label. */
struct group {
	const char *stem;
	const char *summary;
	bool seconds;
	size_t first;
	bool events;
};

enum part {
	PART_SUM,
	PART_OVERHEAD,
	PART_MEASURED,
	PART_HISTOGRAM,
	PART_SELF,
	PART_COUNT,
};

static const struct {
	const char *prefix;
	const char *infix;
	const char *suffix;
	const char *type;
	const char *help;
} parts[PART_COUNT] = {
	[PART_SUM] = { "", "", "_total", "counter",
		       "Sum over the measured runs, with the probes' cost in it" },
	[PART_OVERHEAD] = { "", "_overhead", "_total", "counter",
			    "The probes' cost in the sum over the measured runs" },
	[PART_MEASURED] = { "", "_measured_runs", "_total", "counter", "Runs that were measured" },
	[PART_HISTOGRAM] = { "run_", "", "", "histogram",
			     "Cost of one measured run, without the probes'" },
	[PART_SELF] = { "", "_self", "_total", "counter", "What samples found in its own code" },
};

static void begin_sample(struct family *family, const char *suffix, const char *labels)
{
	if (!family->begun)
		fprintf(family->out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
			family->name, family->type);
	family->begun = true;
	fprintf(family->out, labels ? "%s%s{%s} " : "%s%s ", family->name, suffix, labels);
}

static void put_count(struct family *family, const char *suffix, const char *labels, __u64 count)
{
	begin_sample(family, suffix, labels);
	fprintf(family->out, "%llu\n", count);
}

static void put_amount(struct family *family, const char *suffix, const char *labels, __u64 amount)
{
	begin_sample(family, suffix, labels);
	if (family->seconds)
		fprintf(family->out, "%llu.%09llu\n", amount / NS_PER_S, amount % NS_PER_S);
	else
		fprintf(family->out, "%llu\n", amount);
}

void prometheus_put_single(FILE *out, const char *name, const char *type, const char *help,
			   const char *labels, double value)
{
	begin_sample(&(struct family){ .out = out, .name = name, .type = type, .help = help }, "",
		     labels);
	fprintf(out, "%.15g\n", value);
}

static void put_histogram(struct family *family, const struct metric *metric, const char *labels,
			  const struct registry_cell *cell)
{
	__u64 count = 0;

	for (size_t i = 0; i <= REGISTRY_BOUNDS; i++) {
		AUTO_FREE char *bounded = xstrdup(labels);
		char bound[32] = "+Inf";

		if (i < REGISTRY_BOUNDS)
			snprintf(bound, sizeof(bound), "%.12g",
				 (double)registry_bound(metric, i) /
					 (family->seconds ? NS_PER_S : 1));
		labels_append(&bounded, "le", bound);
		count += cell->buckets[i];
		put_count(family, "_bucket", bounded, count);
	}
	put_amount(family, "_sum", labels, cell->bucket_sum);
	put_count(family, "_count", labels, count);
}

static void put_cell(struct family *family, enum part part, const struct metric *metric,
		     const char *labels, const struct registry_cell *cell)
{
	if (part == PART_SUM && !cell->lacks_sum)
		put_amount(family, "", labels, cell->sum);
	else if (part == PART_SELF && cell->has_self)
		put_amount(family, "", labels, cell->self);
	else if (part == PART_OVERHEAD && cell->has_overhead)
		put_amount(family, "", labels, cell->overhead);
	else if (part == PART_MEASURED)
		put_count(family, "", labels, cell->measured);
	else if (part == PART_HISTOGRAM && cell->has_histogram)
		put_histogram(family, metric, labels, cell);
}

static const struct metric_def *definition_of(const struct metric *metric)
{
	for (const struct metric_def *def = metric_defs; def->name; def++) {
		if (!strcmp(def->name, metric->name))
			return def;
	}
	return NULL;
}

static void put_part(FILE *out, const char *prefix, const struct registry *registry,
		     const struct group *group, enum part part)
{
	AUTO_FREE char *name = xasprintf(
		"%s_%s%s%s%s%s", prefix, parts[part].prefix, group->stem, parts[part].infix,
		group->seconds && part != PART_MEASURED ? "_seconds" : "", parts[part].suffix);
	AUTO_FREE char *help = xasprintf("%s: %s.", parts[part].help, group->summary);
	struct family family = { out, name, parts[part].type, help, group->seconds, false };

	for (size_t i = group->first; i < registry->metrics.count; i++) {
		const struct metric *metric = &registry->metrics.items[i];

		if (group->events ? definition_of(metric) != NULL : i != group->first)
			continue;
		vec_for(entry, &registry->entries) {
			AUTO_FREE char *labels = NULL;

			if (i >= (*entry)->cells.count || !(*entry)->cells.items[i].used ||
			    (part == PART_MEASURED && !(*entry)->has_runs))
				continue;
			labels = xstrdup((*entry)->labels);
			labels_append(&labels, "event", group->events ? metric->name : NULL);
			put_cell(&family, part, metric, labels, &(*entry)->cells.items[i]);
		}
	}
}

static void put_metrics(FILE *out, const char *prefix, const struct registry *registry)
{
	/* The last round is for the events without a name of their own. */
	for (size_t i = 0; i <= registry->metrics.count; i++) {
		struct group group = { "events", "the perf event in the label", .events = true };

		if (i < registry->metrics.count) {
			const struct metric *metric = &registry->metrics.items[i];
			const struct metric_def *def = definition_of(metric);

			if (!def)
				continue;
			group = (struct group){ def->name, def->summary,
						!strcmp(metric->unit, "ns"), i, false };
		}
		for (enum part part = 0; part < PART_COUNT; part++)
			put_part(out, prefix, registry, &group, part);
	}
}

static void put_runs(FILE *out, const char *prefix, const struct registry *registry)
{
	AUTO_FREE char *name = xasprintf("%s_runs_total", prefix);
	struct family family = { out, name, "counter",
				 .help = "Runs that began, measured or not." };

	vec_for(entry, &registry->entries) {
		if ((*entry)->has_runs)
			put_count(&family, "", (*entry)->labels, (*entry)->runs);
	}
}

static void put_hooks(FILE *out, const struct registry *registry)
{
	struct family family = { out, "bpfprof_hook_seconds_total", "counter",
				 "An estimate of the time taken to reach the program, outside it.",
				 .seconds = true };

	vec_for(entry, &registry->entries) {
		if ((*entry)->has_hook)
			put_amount(&family, "", (*entry)->labels, (__u64)round((*entry)->hook_ns));
	}
}

static void put_losses(FILE *out, const struct registry *registry)
{
	struct family family = { out, "bpfprof_lost_runs_total", "counter",
				 .help = "Runs that should have been measured and were not." };

	vec_for(entry, &registry->entries) {
		for (size_t i = 0; i < (*entry)->cells.count * LOSS_COUNT; i++) {
			__u64 lost = (*entry)->cells.items[i / LOSS_COUNT].lost[i % LOSS_COUNT];
			AUTO_FREE char *labels = NULL;

			if (!lost)
				continue;
			labels = xstrdup((*entry)->labels);
			labels_append(&labels, "metric",
				      registry->metrics.items[i / LOSS_COUNT].name);
			labels_append(&labels, "reason", loss_name(i % LOSS_COUNT));
			put_count(&family, "", labels, lost);
		}
	}
}

struct label_sets {
	char **items;
	size_t count;
	size_t room;
};

static int compare_sets(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Empties the list. A set's value is the number of times that it is there, or 1 for `flags`. */
static void put_sets(struct family *family, struct label_sets *sets, bool flags)
{
	size_t repeats = 0;

	vec_sort(sets, compare_sets);
	for (size_t i = 0; i < sets->count; i++) {
		repeats++;
		if (i + 1 == sets->count || strcmp(sets->items[i], sets->items[i + 1]) != 0) {
			put_count(family, "", sets->items[i], flags ? 1 : repeats);
			repeats = 0;
		}
		free(sets->items[i]);
	}
	vec_free(sets);
}

static char *info_labels(const struct registry_entry *entry, const struct row *row, bool by_owner)
{
	AUTO_FREE char *attachments = NULL;
	char *labels = xstrdup(entry->labels);
	char id[16] = "";

	if (row->target->id)
		snprintf(id, sizeof(id), "%u", row->target->id);
	labels_append(&labels, "id", id);
	labels_append(&labels, "tag", row->target->tag);
	labels_append(&labels, "build_id", row->target->build_id);
	labels_append(&labels, "method", row->method);
	if (by_owner && row->target->kind->is_program)
		attachments = attach_info_summary(row->target->attach_info, ATTACHMENTS_IN_A_LABEL);
	labels_append(&labels, "attachments", attachments);
	return labels;
}

static void add_notes(struct label_sets *sets, const struct registry_entry *entry,
		      const struct report *report, const struct row *first)
{
	AUTO(notes_clear) struct notes codes = {};
	size_t count = report_rows_of_target(report, first);

	vec_for(note, &report->notes)
		notes_add(&codes, note->id, "-");
	for (const struct row *row = first; row < first + count; row++) {
		vec_for(note, &row->notes)
			notes_add(&codes, note->id, "-");
		if (row->error)
			notes_add(&codes, NOTE_NOT_MEASURED, "-");
	}
	vec_for(note, &codes) {
		char **labels = vec_push(sets);

		*labels = xstrdup(entry->labels);
		labels_append(labels, "code", note_code(note->id));
	}
}

static void put_targets(FILE *out, const struct registry *registry, const struct report *present)
{
	struct family info = { out, "bpfprof_target_info", "gauge",
			       .help = "A target that exists now, and how it is measured." };
	struct family notes = { out, "bpfprof_target_notes", "gauge",
				.help = "Targets whose figures need the note with this code." };
	struct label_sets infos = {};
	struct label_sets codes = {};

	vec_for(row, &present->rows) {
		const struct registry_entry *entry;

		if (row != present->rows.items && row->target == row[-1].target)
			continue;
		entry = registry_find(registry, row->target);
		if (!entry)
			continue;
		if (!registry->limit || infos.count < registry->limit)
			*vec_push(&infos) = info_labels(entry, row, registry->by_owner);
		add_notes(&codes, entry, present, row);
	}
	put_sets(&info, &infos, true);
	put_sets(&notes, &codes, false);
}

/* In families of its own, such as bpfprof_by_ret_runs_total, so that no sum counts a run twice. */
static void put_breakdown(FILE *out, const struct report *report, enum dimension by)
{
	AUTO_FREE char *prefix = xasprintf("bpfprof_%s", dimensions[by].keyword);
	AUTO(registry_clear) struct registry registry = { .by_owner = report->view.group_owner };

	registry_add_breakdown(&registry, report, by);
	put_runs(out, prefix, &registry);
	put_metrics(out, prefix, &registry);
}

void prometheus_put(FILE *out, const struct registry *registry, const struct report *present)
{
	put_runs(out, "bpfprof", registry);
	put_metrics(out, "bpfprof", registry);
	put_hooks(out, registry);
	put_losses(out, registry);
	put_targets(out, registry, present);
	for_each_dimension(by)
		put_breakdown(out, present, by);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct target *const *)a)->name, (*(struct target *const *)b)->name);
}

void prometheus_put_owners(FILE *out, const struct report *owners)
{
	struct family family = {
		out, "bpfprof_owner_memory_bytes", "gauge",
		.help = "The kernel's memory for the owner's programs and their maps."
	};
	VEC(const struct target *) sorted = {};
	__u64 bytes = 0;
	bool known = true;

	vec_for(target, &owners->owners)
		*vec_push(&sorted) = *target;
	vec_sort(&sorted, compare_names);
	vec_for(target, &sorted) {
		AUTO_FREE char *labels = NULL;

		bytes += (*target)->attach_info->memory_bytes;
		known &= (*target)->attach_info->memory_bytes != 0;
		if (target + 1 < sorted.items + sorted.count && !compare_names(target, target + 1))
			continue;
		labels_append(&labels, "owner", (*target)->name);
		if (known)
			put_count(&family, "", labels, bytes);
		bytes = 0;
		known = true;
	}
	vec_free(&sorted);
}

void prometheus_put_budget(FILE *out, const struct budget_use *budget)
{
	if (!budget->limit)
		return;
	prometheus_put_single(out, "bpfprof_budget_limit_ratio", "gauge",
			      "The share of CPU time that profiling may cost.", NULL,
			      budget->limit);
	if (isfinite(budget->used))
		prometheus_put_single(out, "bpfprof_budget_used_ratio", "gauge",
				      "The share that it has cost since the start.", NULL,
				      budget->used);
}

/* Every sample has a target's labels, so that a textfile collector can join several files. */
static void write_report(const struct printer *printer,
			 const struct row_kind *kind __attribute__((unused)), const void *result)
{
	const struct report *report = result;
	AUTO(registry_clear) struct registry registry = { .by_owner = report->view.group_owner };
	struct family duration = { printer->output->file, "bpfprof_profile_duration_seconds",
				   "gauge", "How long the profile behind the counters has run.",
				   .seconds = true };

	registry_add(&registry, report, 0);
	prometheus_put(printer->output->file, &registry, report);
	prometheus_put_owners(printer->output->file, report);
	vec_for(entry, &registry.entries)
		put_amount(&duration, "", (*entry)->labels, report->duration_ns);
}

const struct format format_prometheus = { .write = write_report, .cumulative = true };
