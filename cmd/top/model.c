// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/model.h"

#include <math.h>

#include "base/clock.h"

static int compare_ids(const void *a, const void *b)
{
	return COMPARE((*(struct entry *const *)a)->id, (*(struct entry *const *)b)->id);
}

struct entry *model_find(const struct model *model, __u32 id)
{
	size_t low = 0;
	size_t high = model->entries.count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		struct entry *entry = model->entries.items[middle];

		if (entry->id == id)
			return entry;
		if (entry->id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static void entry_free(struct entry *entry)
{
	notes_clear(&entry->notes);
	free(entry->error);
	free(entry);
}

static void add_sample(const struct model *model, struct entry *entry, const struct row *row,
		       __u64 duration_ns)
{
	double runs = row->has_runs ? (double)row->run_cnt : NAN;
	double cost = row->per_run.has_mean ? row->per_run.mean : NAN;
	double time_ns;

	if (entry->id == model->probed_id && row->run_cnt)
		cost = model->probed_cost;
	time_ns = runs == 0 ? 0 : runs * cost;
	entry->stats[STAT_SHARE] = time_ns / (double)duration_ns;
	entry->stats[STAT_RATE] = runs * NS_PER_S / (double)duration_ns;
	entry->stats[STAT_COST] = cost;
	entry->runs += row->run_cnt;
	if (!isnan(time_ns)) {
		entry->timed_runs += runs;
		entry->time_ns += time_ns;
	}
	for (enum top_stat stat = 0; stat < STAT_COUNT; stat++)
		entry->history[stat][entry->samples % HISTORY_LENGTH] = (float)entry->stats[stat];
	entry->samples++;
}

void model_update(struct model *model, const struct report *report, bool sample)
{
	struct entries added = {};
	size_t kept = 0;

	vec_for(entry, &model->entries)
		(*entry)->target = NULL;
	vec_for(row, &report->rows) {
		struct entry *entry = model_find(model, row->target->id);

		if (!entry) {
			entry = *vec_push(&added) = xcalloc(1, sizeof(*entry));
			entry->id = row->target->id;
			for (enum top_stat stat = 0; stat < STAT_COUNT; stat++)
				entry->stats[stat] = NAN;
		}
		entry->target = row->target;
		free(entry->error);
		entry->error = xstrdup(row->error);
		notes_clear(&entry->notes);
		notes_merge(&entry->notes, &row->notes);
		if (sample && report->duration_ns)
			add_sample(model, entry, row, report->duration_ns);
	}
	vec_for(entry, &model->entries) {
		if ((*entry)->target)
			model->entries.items[kept++] = *entry;
		else
			entry_free(*entry);
	}
	model->entries.count = kept;
	model->has_newcomers |= added.count != 0;
	vec_for(entry, &added)
		*vec_push(&model->entries) = *entry;
	vec_free(&added);
	vec_sort(&model->entries, compare_ids);
}

double model_total(const struct model *model, enum top_stat stat)
{
	bool known = !model->entries.count;
	double total = 0;

	vec_for(entry, &model->entries) {
		if (isnan((*entry)->stats[stat]))
			continue;
		total += (*entry)->stats[stat];
		known = true;
	}
	return known ? total : NAN;
}

void model_clear(struct model *model)
{
	vec_for(entry, &model->entries)
		entry_free(*entry);
	vec_free(&model->entries);
}

void entry_history(const struct entry *entry, enum top_stat stat, double *values, size_t count)
{
	for (size_t age = 1; age <= count; age++)
		values[count - age] =
			age <= entry->samples && age <= HISTORY_LENGTH
				? entry->history[stat][(entry->samples - age) % HISTORY_LENGTH]
				: NAN;
}

const char *entry_warning(const struct entry *entry)
{
	vec_for(note, &entry->notes) {
		if (!note_has_trait(note->id, TRAIT_OF_METRIC))
			return note->text;
	}
	return entry->error;
}
