// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/breakdown.h"

#include <math.h>

#include "result/estimate.h"
#include "result/heavy_keys.h"

static const struct slice no_slice;

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct row_slice *)a)->key, ((const struct row_slice *)b)->key);
}

/* The most costly first, and "(other)" last whatever it cost. */
static int compare_ranks(const void *left, const void *right)
{
	const struct row_slice *a = left;
	const struct row_slice *b = right;

	return COMPARE(a->key == SLICE_OTHER, b->key == SLICE_OTHER) ?: COMPARE(b->value, a->value) ?: COMPARE(b->run_cnt, a->run_cnt) ?: compare_keys(a, b);
}

void row_sort_slices(struct row_slices *slices)
{
	vec_sort(slices, slices->dimension->ranked ? compare_ranks : compare_keys);
}

static void name_slice(struct row_slice *out, const struct slice *slice,
		       const struct target *target, enum dimension by)
{
	static const char *const keyless[] = { "(other)", "(softirq)", "(unknown)" };
	const char *name = slice->name;

	out->key = slice->key;
	out->source = slice->source;
	out->type = slice->type;
	out->has_key = dimensions[by].return_values || slice->key > SLICE_UNKNOWN;
	if (dimensions[by].return_values)
		name = target_verdict(target, slice->key);
	else if (!out->has_key)
		name = keyless[slice->key - SLICE_OTHER];
	out->name = xstrdup(name);
	out->has_key &= !dimension_rule(by).of_code || slice->key > 0;
}

static struct row_slice slice_between(const struct row *row, const struct reading_pair *pair,
				      const struct slice *before, const struct slice *now,
				      bool sampled)
{
	struct row_slice slice = { .has_runs = !sampled, .packets = now->packets };
	AUTO(tally_clear) struct tally tally = {};

	slice.run_cnt = sampled ? 0 : growth(before->run_cnt, now->run_cnt);
	if (row->metric->source == METRIC_RUNS) {
		slice.has_value = row->has_value && !sampled;
		slice.value = slice.run_cnt;
	}
	if (row->metric->source == METRIC_RUNS || pair->reading->error ||
	    reading_is_unproven(pair->reading))
		return slice;
	tally = tally_between(&before->tallies[pair->index], &now->tallies[pair->index]);
	slice.value_raw = tally_raw(&tally);
	if (sampled) {
		/* The key gets the same share of the row's total as it has of the samples. */
		slice.has_value = row->has_value && row->value_raw;
		if (slice.has_value)
			slice.value = (__u64)round((double)tally.sum / (double)row->value_raw *
						   (double)row->value);
		return slice;
	}
	slice.measured_cnt = tally_measured(&tally);
	slice.value_probes = tally_probes(&tally, &pair->reading->overhead);
	slice.per_run = tally_cost(&tally, &before->tallies[pair->index], &pair->reading->overhead);
	slice.has_value = row->has_value && slice.per_run.has_mean;
	if (slice.has_value)
		slice.value = (__u64)round(slice.per_run.mean * (double)slice.run_cnt);
	return slice;
}

/* A stage has runs of its own, if they were counted. A map has those of its row. */
static void add_code_counts(const struct row *row, enum dimension by, const struct slice *before,
			    const struct slice *now, struct row_slice *part)
{
	double runs = (double)row->run_cnt;

	if (dimensions[by].of_calls) {
		part->has_calls = now->is_counted && runs;
		part->calls =
			part->has_calls ? (double)growth(before->calls, now->calls) / runs : 0;
	} else {
		part->has_runs = now->is_counted;
		part->run_cnt = part->has_runs ? growth(before->run_cnt, now->run_cnt) : 0;
		part->runs_half = Z_95 * sqrt(fmax(now->runs_variance - before->runs_variance, 0));
		runs = (double)part->run_cnt;
	}
	if (row->metric->source == METRIC_RUNS) {
		part->has_value = part->has_runs;
		part->value = part->run_cnt;
	} else if (row->has_samples && !part->value_raw) {
		part->has_value = false;
	}
	part->per_run.has_mean = part->has_value && runs;
	part->per_run.mean = part->per_run.has_mean ? (double)part->value / runs : 0;
}

/* A key's count has the doubt of the whole count, besides that of its share. */
static void add_slice_interval(struct row_slice *slice, const struct row *row, double variance)
{
	double runs = (double)row->run_cnt;

	slice->has_runs &= row->has_runs;
	if (!slice->has_runs)
		return;
	slice->runs_half = Z_95 * sqrt(fmax(variance, 0)) +
			   fmax(runs - row->run_cnt_ci95[0], row->run_cnt_ci95[1] - runs) *
				   (double)slice->run_cnt / runs;
}

static void add_slice(struct row *row, const struct reading_pair *pair, enum dimension by,
		      const struct slice *before, const struct slice *now)
{
	bool sampled = pair->now->by[by].sampled;
	struct row_slice part = slice_between(row, pair, before, now, sampled);

	if (dimension_rule(by).of_code)
		add_code_counts(row, by, before, now, &part);
	if (!part.run_cnt && !part.calls && !(sampled && part.value_raw))
		return;
	if (row->is_estimate)
		add_slice_interval(&part, row, now->runs_variance - before->runs_variance);
	name_slice(&part, now, row->target, by);
	row->by[by].has_packets |= part.packets != 0;
	*vec_push(&row->by[by]) = part;
}

void row_add_slices(struct row *row, const struct reading_pair *pair, enum dimension by)
{
	struct dimension_rule rule = dimension_rule(by);
	AUTO_FREE bool *is_heavy = heavy_keys(pair->before, pair->now, by, rule.keys ?: SIZE_MAX);
	const struct slices *now = &pair->now->by[by];
	struct row_slices *out = &row->by[by];
	AUTO(slices_clear) struct slices rest_before = {};
	AUTO(slices_clear) struct slices rest_now = {};

	out->form = now->form;
	vec_for(slice, now) {
		const struct slice *earlier =
			slices_find(&pair->before->by[by], slice->key) ?: &no_slice;

		if (is_heavy[slice - now->items] && (slice->key != SLICE_OTHER || rule.no_other)) {
			add_slice(row, pair, by, earlier, slice);
			continue;
		}
		slice_merge(slices_get(&rest_before, SLICE_OTHER), earlier);
		slice_merge(slices_get(&rest_now, SLICE_OTHER), slice);
	}
	if (rest_now.count && !rule.no_other)
		add_slice(row, pair, by, rest_before.items, rest_now.items);
	else if (rest_now.count && rest_now.items->run_cnt > rest_before.items->run_cnt)
		notes_add(&row->notes, NOTE_PARTIAL_BREAKDOWN,
			  "%s shows only the %u values with the most runs or cost",
			  dimensions[by].keyword, rule.keys);
	row_sort_slices(out);
	out->known = out->count || !row->run_cnt ||
		     (now->sampled && row->has_value && row->metric->source != METRIC_RUNS);
}

char *row_slice_key(const struct row_slices *slices, const struct row_slice *slice)
{
	if (!slice->has_key)
		return NULL;
	if (slices->form == KEY_AS_NUMBER || slices->form == KEY_AS_UNSIGNED)
		return xasprintf(slices->form == KEY_AS_NUMBER ? "%lld" : "%llu", slice->key);
	return xstrdup(slices->form == KEY_AS_NAME ? slice->name : slice->source);
}

void row_clear_slices(struct row_slices *slices)
{
	vec_for(slice, slices)
		free(slice->name);
	free(slices->items);
	*slices = (struct row_slices){ .dimension = slices->dimension };
}
