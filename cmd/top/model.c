// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/model.h"

#include <math.h>

#include "base/clock.h"
#include "result/row.h"

static int compare_ids(const void *a, const void *b)
{
	return COMPARE((*(struct entry *const *)a)->id, (*(struct entry *const *)b)->id);
}

__u32 entry_id(const struct target *target)
{
	return target->kind->is_sum ? owner_id(&target->attach_info->owner) + 1 : target->id;
}

struct entry *model_find(const struct model *model, __u32 id)
{
	struct entry *key = &(struct entry){ .id = id };
	struct entry *const *found = vec_find_first(&model->entries, &key, compare_ids);

	return found ? *found : NULL;
}

static void entry_free(struct entry *entry)
{
	notes_clear(&entry->notes);
	free(entry->error);
	free(entry->attached);
	free(entry);
}

static void mend_probed_row(const struct model *model, struct row *row)
{
	row->has_value = row->per_run.has_mean = !isnan(model->probed_cost);
	row->per_run.mean = row->has_value ? model->probed_cost : 0;
	row->value = (__u64)round(row->per_run.mean * (double)row->run_cnt);
	row_add_hook(row);
}

static double hook_ns(const struct row *row, double per_run, __u64 syscall_cost)
{
	if (row->hook.kind && row->run_cnt && !row->hook.cost.done)
		return NAN;
	return (row->hook.cost.done ? (double)row->run_cnt * per_run : 0) + (double)syscall_cost;
}

static void add_sample(struct entry *entry, const struct row *row, __u64 duration_ns)
{
	double runs = row->has_runs ? (double)row->run_cnt : NAN;
	double cost = row->per_run.has_mean ? row->per_run.mean : NAN;
	double time_ns = runs == 0 ? 0 : runs * cost;
	double hook = row->hook.cost.done ? row->hook.cost.per_run : NAN;

	entry->stats[STAT_HOOK] = hook;
	entry->stats[STAT_SHARE] = time_ns / (double)duration_ns;
	entry->stats[STAT_SHARE_WITH_HOOK] =
		(time_ns + hook_ns(row, hook, row->hook.syscall_cost)) / (double)duration_ns;
	entry->stats[STAT_SHARE_ALONE] =
		(time_ns + hook_ns(row, row->hook.alone.per_run, row->hook.alone.syscall_cost)) /
		(double)duration_ns;
	entry->stats[STAT_RATE] = runs * NS_PER_S / (double)duration_ns;
	entry->stats[STAT_COST] = cost;
	entry->runs += row->run_cnt;
	if (!isnan(time_ns)) {
		entry->timed_runs += runs;
		entry->time_ns += time_ns;
	}
	for (enum top_stat stat = 0; stat < STAT_CHARTED; stat++)
		entry->history[stat][entry->samples % HISTORY_LENGTH] = (float)entry->stats[stat];
	entry->samples++;
}

void model_update(struct model *model, struct report *report, bool sample)
{
	struct entries added = {};
	size_t kept = 0;

	vec_for(entry, &model->entries)
		(*entry)->target = NULL;
	vec_for(row, &report->rows) {
		struct entry *entry = model_find(model, entry_id(row->target));

		if (!entry) {
			entry = *vec_push(&added) = xcalloc(1, sizeof(*entry));
			entry->id = entry_id(row->target);
			for (enum top_stat stat = 0; stat < STAT_COUNT; stat++)
				entry->stats[stat] = NAN;
		}
		entry->target = row->target;
		free(take_ptr(entry->attached));
		if (!model->of_owners)
			entry->attached = attach_info_summary(row->target->attach_info, 1);
		if (entry->id == model->probed_id && row->run_cnt)
			mend_probed_row(model, row);
		free(entry->error);
		entry->error = xstrdup(row->error);
		notes_clear(&entry->notes);
		notes_merge(&entry->notes, &row->notes);
		if (sample && report->duration_ns)
			add_sample(entry, row, report->duration_ns);
	}
	vec_for(entry, &model->entries) {
		if ((*entry)->target)
			model->entries.items[kept++] = *entry;
		else
			entry_free(*entry);
	}
	model->entries.count = kept;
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

double entry_whole_share(const struct entry *entry, enum top_stat stat)
{
	return entry->stats[isnan(entry->stats[stat]) ? STAT_SHARE : stat];
}

bool entry_is_idle(const struct entry *entry)
{
	return entry->stats[STAT_RATE] == 0 && !(entry->stats[STAT_SHARE_WITH_HOOK] > 0);
}

double model_total_with_hooks(const struct model *model)
{
	double hooks = 0;
	bool is_missing = false;

	vec_for(entry, &model->entries) {
		const double *stats = (*entry)->stats;

		if (isnan(stats[STAT_SHARE]))
			continue;
		is_missing |= isnan(stats[STAT_SHARE_WITH_HOOK]);
		hooks += entry_whole_share(*entry, STAT_SHARE_WITH_HOOK) - stats[STAT_SHARE];
	}
	return is_missing && !hooks ? NAN : model_total(model, STAT_SHARE) + hooks;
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

bool entry_shows_note(const struct entry *entry, const struct note *note)
{
	return !note_has_trait(note->id, TRAIT_OF_HOOK) || entry->target->kind->is_sum ||
	       attach_info_has_costly_hook(entry->target->attach_info);
}

const char *entry_warning(const struct entry *entry)
{
	vec_for(note, &entry->notes) {
		if (!note_has_trait(note->id, TRAIT_OF_METRIC) && entry_shows_note(entry, note))
			return note->text;
	}
	return entry->error;
}
