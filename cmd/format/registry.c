// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/registry.h"

#include "base/clock.h"
#include "base/text.h"
#include "result/histogram.h"

/* A series outlives its program by this long: enough for a reload, or for a slow scraper. */
#define KEEP_NS (3600 * NS_PER_S)
#define KEEP_WHEN_FULL_NS (300 * NS_PER_S)

void labels_append(char **labels, const char *name, const char *value)
{
	AUTO_FREE char *quoted = value && *value ? text_quote(value, QUOTE_PROMETHEUS) : NULL;
	AUTO_FREE char *label = quoted ? xasprintf("%s=%s", name, quoted) : NULL;

	if (label)
		text_append(labels, ",", label);
}

static char *labels_of(const struct registry *registry, const struct target *target)
{
	char *labels = NULL;

	labels_append(&labels, "kind", target->kind->name);
	labels_append(&labels, "name", target->name);
	labels_append(&labels, "type", target->type);
	labels_append(&labels, "prog", target->prog);
	labels_append(&labels, "binary", target->binary);
	if (registry->by_owner && target->attach_info)
		labels_append(&labels, "owner", owner_name(&target->attach_info->owner));
	return labels;
}

/* One less than a power of two, where the probes' own buckets end, so the counts are exact. */
__u64 registry_bound(const struct metric *metric, size_t bucket)
{
	static const unsigned char ns_bits[REGISTRY_BOUNDS] = {
		6, 8, 10, 12, 14, 16, 18, 20, 24, 28
	};
	static const unsigned char count_bits[REGISTRY_BOUNDS] = {
		0, 2, 4, 6, 8, 10, 12, 14, 17, 20
	};

	return (1ULL << (strcmp(metric->unit, "ns") ? count_bits : ns_bits)[bucket]) - 1;
}

/* `place` gets the index where the entry is, or belongs. */
static struct registry_entry *search(const struct registry *registry, const char *labels,
				     size_t *place)
{
	struct registry_entry **entries = registry->entries.items;

	*place = vec_lower_bound(entry, &registry->entries, strcmp((*entry)->labels, labels) < 0);
	if (*place == registry->entries.count || strcmp(entries[*place]->labels, labels) != 0)
		return NULL;
	return entries[*place];
}

struct registry_entry *registry_find(const struct registry *registry, const struct target *target)
{
	AUTO_FREE char *labels = labels_of(registry, target);
	size_t place;

	return search(registry, labels, &place);
}

static bool is_full(const struct registry *registry)
{
	return registry->limit && registry->entries.count >= registry->limit;
}

static struct registry_entry *find_or_add(struct registry *registry, const char *labels)
{
	size_t place;
	struct registry_entry *entry = search(registry, labels, &place);

	if (entry)
		return entry;
	entry = xcalloc(1, sizeof(*entry));
	entry->labels = xstrdup(labels);
	vec_push(&registry->entries);
	memmove(&registry->entries.items[place + 1], &registry->entries.items[place],
		(registry->entries.count - 1 - place) * sizeof(entry));
	registry->entries.items[place] = entry;
	return entry;
}

static struct registry_entry *entry_for(struct registry *registry, const struct target *target)
{
	const struct target other = { .kind = target->kind, .name = "(other)" };
	bool has_room = !is_full(registry) || registry_find(registry, target);
	AUTO_FREE char *labels = labels_of(registry, has_room ? target : &other);

	return find_or_add(registry, labels);
}

static struct registry_cell *cell_for(struct registry *registry, struct registry_entry *entry,
				      const struct metric *metric)
{
	size_t index = 0;

	while (index < registry->metrics.count &&
	       strcmp(registry->metrics.items[index].name, metric->name) != 0)
		index++;
	if (index == registry->metrics.count)
		*vec_push(&registry->metrics) = *metric;
	while (entry->cells.count <= index)
		vec_push(&entry->cells);
	return &entry->cells.items[index];
}

/*
 * A histogram's _sum must never fall, but the total less the probes' cost can, when runs are
 * cheaper than the calibration. So the sum is estimated from the middles of the row's buckets.
 */
static void add_histogram(struct registry_cell *cell, const struct row *row)
{
	size_t coarse = 0;

	vec_for(bucket, &row->histogram) {
		__u32 fine = hist_bucket(bucket->upper);

		while (coarse < REGISTRY_BOUNDS &&
		       bucket->upper > registry_bound(row->metric, coarse))
			coarse++;
		cell->has_histogram = true;
		cell->buckets[coarse] += bucket->count;
		cell->bucket_sum += (hist_lower(fine) + hist_upper(fine)) * bucket->count / 2;
	}
}

static void add_row(struct registry *registry, struct registry_entry *entry, const struct row *row,
		    bool raw)
{
	struct registry_cell *cell;
	bool is_sampled = row->sampled.is_all && row->sampled.known;
	bool lost = false;

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		lost |= row->lost[loss] != 0;
	if (row->metric->source == METRIC_RUNS || (!row->has_raw && !lost && !is_sampled))
		return;
	cell = cell_for(registry, entry, row->metric);
	cell->used = true;
	cell->has_self |= is_sampled;
	cell->lacks_sum |= is_sampled && !row->has_raw;
	cell->self += is_sampled ? row->self_total : 0;
	/* Sampling has no probes, so its overhead is known to be 0, and one query fits all. */
	cell->has_overhead |= !raw;
	cell->measured += row->measured_cnt;
	cell->sum += row->value_raw;
	cell->overhead += row->value_probes;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		cell->lost[loss] += row->lost[loss];
	add_histogram(cell, row);
}

/*
 * A program looks idle until it is found in a program array, and a function until its probe is
 * found missing. Its zeros are then taken back.
 */
static void withdraw_zeros(struct registry *registry, const struct report *report)
{
	vec_for(row, &report->rows) {
		struct registry_entry *entry =
			row->has_runs ? NULL : registry_find(registry, row->target);

		if (entry && !entry->runs) {
			entry->has_runs = false;
			entry->cells.count = 0;
		}
	}
}

void registry_add(struct registry *registry, const struct report *report, __u64 now_ns)
{
	struct registry_entry *entry = NULL;

	withdraw_zeros(registry, report);
	vec_for(row, &report->rows) {
		if (!entry || row->target != row[-1].target) {
			entry = entry_for(registry, row->target);
			entry->seen_ns = now_ns;
			entry->has_runs |= row->has_runs;
			entry->runs += row->run_cnt;
		}
		if (row->metric->source == METRIC_TIME && row->hook.cost.done) {
			entry->has_hook = true;
			entry->hook_ns += row->hook.cost.per_run * (double)row->own_runs +
					  (double)row->hook.syscall_cost;
		}
		add_row(registry, entry, row, report->view.raw);
	}
}

void registry_add_breakdown(struct registry *registry, const struct report *report,
			    enum dimension by)
{
	vec_for(row, &report->rows) {
		bool first_of_target = row == report->rows.items || row->target != row[-1].target;

		vec_for(slice, &row->by[by]) {
			AUTO_FREE char *labels = labels_of(registry, row->target);
			AUTO_FREE char *key = row_slice_key(&row->by[by], slice);
			const struct row part = { .metric = row->metric,
						  .has_raw = row->has_raw,
						  .measured_cnt = slice->measured_cnt,
						  .value_raw = slice->value_raw,
						  .value_probes = slice->value_probes };
			struct registry_entry *entry;

			labels_append(&labels, dimensions[by].key, key);
			if (dimensions[by].name_label)
				labels_append(&labels, dimensions[by].name_label, slice->name);
			entry = find_or_add(registry, labels);
			entry->has_runs |= slice->has_runs;
			entry->runs += first_of_target ? slice->run_cnt : 0;
			add_row(registry, entry, &part, report->view.raw);
		}
	}
}

static void entry_free(struct registry_entry *entry)
{
	vec_free(&entry->cells);
	free(entry->labels);
	free(entry);
}

void registry_expire(struct registry *registry, const struct report *present, __u64 now_ns)
{
	__u64 keep_ns = is_full(registry) ? KEEP_WHEN_FULL_NS : KEEP_NS;
	size_t kept = 0;

	vec_for(row, &present->rows) {
		struct registry_entry *entry = registry_find(registry, row->target);

		if (entry)
			entry->seen_ns = now_ns;
	}
	vec_for(entry, &registry->entries) {
		if (now_ns - (*entry)->seen_ns > keep_ns)
			entry_free(*entry);
		else
			registry->entries.items[kept++] = *entry;
	}
	registry->entries.count = kept;
}

void registry_clear(struct registry *registry)
{
	vec_for(entry, &registry->entries)
		entry_free(*entry);
	vec_free(&registry->entries);
	vec_free(&registry->metrics);
}
