// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/snapshot.h"

#include <math.h>
#include <sys/param.h>

#include "result/histogram.h"

/* Of a self cost, what may belong to callees. */
#define MAX_UNSURE_SHARE 0.1

struct series *snapshot_add(struct snapshot *snapshot, const struct target *target,
			    const char *method)
{
	struct series *series = vec_push(&snapshot->series);

	series->target = target;
	series->method = method;
	return series;
}

struct reading *series_add(struct series *series, const struct metric *metric)
{
	__auto_type readings = &series->readings;
	struct reading *reading;

	/* Targets are many, and most have one reading. */
	if (!readings->items) {
		readings->room = 1;
		readings->items = xrealloc(NULL, readings->room, sizeof(*reading));
	}
	reading = vec_push(readings);
	reading->metric = metric;
	return reading;
}

struct slice *slices_get(struct slices *slices, __s64 key)
{
	size_t place = vec_lower_bound(slice, slices, slice->key < key);

	if (place == slices->count || slices->items[place].key != key) {
		vec_push(slices);
		memmove(slices->items + place + 1, slices->items + place,
			(slices->count - 1 - place) * sizeof(struct slice));
		slices->items[place] = (struct slice){ .key = key };
	}
	return &slices->items[place];
}

const struct slice *slices_find(const struct slices *slices, __s64 key)
{
	size_t place = vec_lower_bound(slice, slices, slice->key < key);

	return place < slices->count && slices->items[place].key == key ? &slices->items[place]
									: NULL;
}

void slice_merge(struct slice *into, const struct slice *from)
{
	into->run_cnt += from->run_cnt;
	into->runs_variance += from->runs_variance;
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		tally_merge(&into->tallies[i], &from->tallies[i]);
}

static void cover_buckets(struct tally *tally, __u32 first, __u32 end)
{
	__u64 *wider;

	if (tally->buckets) {
		first = MIN(first, tally->first_bucket);
		end = MAX(end, tally->first_bucket + tally->bucket_count);
		if (end - first == tally->bucket_count)
			return;
	}
	wider = xcalloc(end - first, sizeof(*wider));
	if (tally->buckets)
		memcpy(wider + (tally->first_bucket - first), tally->buckets,
		       tally->bucket_count * sizeof(*wider));
	free(tally->buckets);
	tally->buckets = wider;
	tally->first_bucket = first;
	tally->bucket_count = end - first;
}

void tally_add_bucket(struct tally *tally, __u32 bucket, __u64 count)
{
	__u32 first = bucket / HIST_STEPS * HIST_STEPS;

	if (!count)
		return;
	cover_buckets(tally, first, first + HIST_STEPS);
	tally->buckets[bucket - tally->first_bucket] += count;
}

void tally_merge(struct tally *into, const struct tally *from)
{
	if (from->count) {
		into->min = into->count ? MIN(into->min, from->min) : from->min;
		into->max = MAX(into->max, from->max);
	}
	into->count += from->count;
	into->extrapolated += from->extrapolated;
	into->sum += from->sum;
	into->nested += from->nested;
	into->callees += from->callees;
	into->samples += from->samples;
	for (__u32 i = 0; i < from->bucket_count; i++)
		tally_add_bucket(into, from->first_bucket + i, from->buckets[i]);
}

/*
 * The probes keep min and max only for the whole run. Where one did not change in an interval, the
 * interval's own comes from the edge of its lowest or highest bucket.
 */
static void narrow_range(struct tally *tally, const struct tally *before)
{
	__u32 first = 0;
	__u32 last = HIST_BUCKETS - 1;

	while (first < last && !tally_bucket(tally, first))
		first++;
	while (last > first && !tally_bucket(tally, last))
		last--;
	if (tally->min == before->min)
		tally->min = MAX(tally->min, hist_lower(first));
	if (tally->max == before->max && last < HIST_BUCKETS - 1)
		tally->max = MIN(tally->max, hist_upper(last));
	tally->min = MIN(tally->min, tally->max);
}

struct tally tally_between(const struct tally *before, const struct tally *now)
{
	struct tally tally = {
		.count = growth(before->count, now->count),
		.extrapolated = growth(before->extrapolated, now->extrapolated),
		.sum = growth(before->sum, now->sum),
		.nested = now->nested - before->nested,
		.callees = now->callees - before->callees,
		.samples = growth(before->samples, now->samples),
		.min = now->min,
		.max = now->max,
	};

	for (__u32 i = now->first_bucket; i < now->first_bucket + now->bucket_count; i++)
		tally_add_bucket(&tally, i, growth(tally_bucket(before, i), tally_bucket(now, i)));
	if (tally.buckets && before->count)
		narrow_range(&tally, before);
	return tally;
}

void tally_clear(struct tally *tally)
{
	free(tally->buckets);
	*tally = (struct tally){};
}

void slices_clear(struct slices *slices)
{
	vec_for(slice, slices) {
		for (size_t i = 0; i < METRIC_SLOTS; i++)
			tally_clear(&slice->tallies[i]);
		free(slice->name);
	}
	vec_free(slices);
}

static void tally_scale(struct tally *tally, const struct metric *metric)
{
	struct tally scaled = {
		.count = tally->count,
		.sum = metric_scaled(metric, tally->sum),
		.extrapolated = tally->extrapolated,
		.nested = llround((double)tally->nested * metric->scale),
		.callees = llround((double)tally->callees * metric->scale),
		.samples = tally->samples,
		.min = metric_scaled(metric, tally->min),
		.max = metric_scaled(metric, tally->max),
	};

	for (__u32 i = tally->first_bucket; i < tally->first_bucket + tally->bucket_count; i++) {
		__u64 middle = (hist_lower(i) + hist_upper(i)) / 2;

		tally_add_bucket(&scaled, hist_bucket(metric_scaled(metric, middle)),
				 tally_bucket(tally, i));
	}
	tally_clear(tally);
	*tally = scaled;
}

static void reading_scale(struct series *series, size_t index)
{
	struct reading *reading = &series->readings.items[index];

	tally_scale(&reading->tally, reading->metric);
	reading->overhead.per_run *= reading->metric->scale;
	reading->overhead.spread *= reading->metric->scale;
	reading->ci95_half *= reading->metric->scale;
	for_each_dimension(by) {
		vec_for(slice, &series->by[by])
			tally_scale(&slice->tallies[index], reading->metric);
	}
}

void snapshot_scale(struct snapshot *snapshot)
{
	vec_for(series, &snapshot->series) {
		for (size_t i = 0; i < series->readings.count; i++) {
			if (series->readings.items[i].metric->scale)
				reading_scale(series, i);
		}
	}
}

const char *snapshot_gap(const struct snapshot *snapshot)
{
	vec_for(note, &snapshot->notes) {
		if (note_has_trait(note->id, TRAIT_GAP))
			return note->text;
	}
	return NULL;
}

void series_check_self(struct series *series, const struct reading *reading, double unsure)
{
	const struct tally *tally = &reading->tally;
	double own = (double)tally->sum - (double)tally->nested - (double)tally->callees -
		     reading->overhead.per_run * (double)tally->count;

	if (!series->has_self || !tally->count || !unsure || unsure <= MAX_UNSURE_SHARE * own)
		return;
	series->has_self = false;
	series->has_unknown_self = true;
	notes_add(
		&series->notes, NOTE_NO_SELF,
		"it has no self cost, since callees of it did not return, as after an exception; 'method sample' gives that");
}

void series_clear(struct series *series)
{
	vec_for(reading, &series->readings) {
		free(reading->error);
		tally_clear(&reading->tally);
	}
	vec_free(&series->readings);
	for_each_dimension(by)
		slices_clear(&series->by[by]);
	notes_clear(&series->notes);
	free(series->error);
	*series = (struct series){};
}

void snapshot_clear(struct snapshot *snapshot)
{
	vec_for(series, &snapshot->series)
		series_clear(series);
	vec_free(&snapshot->series);
	notes_clear(&snapshot->notes);
	call_tree_clear(&snapshot->tree);
	*snapshot = (struct snapshot){};
}

const char *loss_name(enum loss loss)
{
	static const char *const names[LOSS_COUNT] = {
		[LOSS_MULTIPLEXED] = "multiplexed", [LOSS_NO_EXIT] = "no_exit",
		[LOSS_TABLE_FULL] = "table_full",   [LOSS_READ_FAILED] = "read_failed",
		[LOSS_MIGRATED] = "migrated",	    [LOSS_PREEMPTED] = "preempted",
		[LOSS_RECURSION] = "recursion",
	};

	return names[loss];
}
