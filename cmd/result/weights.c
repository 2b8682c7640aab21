// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/weights.h"

#include <math.h>
#include <sys/param.h>

static struct reading *reading_at(struct series *series, size_t index)
{
	while (series->readings.count <= index)
		series_add(series, NULL);
	return &series->readings.items[index];
}

/* The buckets are rounded as a running total, so that they add up to the count. */
static void add_tally(struct tally *into, const struct tally *from, double weight)
{
	AUTO(tally_clear)
	struct tally part = { .count = llround((double)from->count * weight),
			      .min = from->min,
			      .max = from->max };
	double exact = from->count ? (double)part.count / (double)from->count : 0;
	__u64 before = 0;
	__u64 total = 0;

	part.sum = llround((double)from->sum * exact);
	part.nested = llround((double)from->nested * exact);
	part.callees = llround((double)from->callees * exact);
	part.extrapolated = from->extrapolated;
	for (__u32 i = 0; i < from->bucket_count; i++) {
		__u64 upto = llround((double)(total += from->buckets[i]) * exact);

		tally_add_bucket(&part, from->first_bucket + i, upto - before);
		before = upto;
	}
	tally_merge(into, &part);
}

/* A weight for the runs, and one for each reading. */
struct scale {
	double runs;
	double readings[METRIC_SLOTS];
};

static struct scale scale_of_one(void)
{
	struct scale scale = { .runs = 1 };

	for (size_t i = 0; i < METRIC_SLOTS; i++)
		scale.readings[i] = 1;
	return scale;
}

static void add_costs(struct series *into, const struct series *from, const struct scale *scale)
{
	for (size_t i = 0; i < from->readings.count; i++)
		add_tally(&reading_at(into, i)->tally, &from->readings.items[i].tally,
			  scale->readings[i]);
	for_each_dimension(by) {
		vec_for(slice, &from->by[by]) {
			struct slice *sum = slices_get(&into->by[by], slice->key);

			sum->name = sum->name ?: xstrdup(slice->name);
			sum->run_cnt += llround((double)slice->run_cnt * scale->runs);
			sum->runs_variance += slice->runs_variance;
			for (size_t i = 0; i < from->readings.count; i++)
				add_tally(&sum->tallies[i], &slice->tallies[i], scale->readings[i]);
		}
	}
}

static struct series series_between(struct series *before, const struct series *now)
{
	struct series stretch = { .run_cnt = growth(before->run_cnt, now->run_cnt) };

	for (size_t i = 0; i < now->readings.count; i++) {
		const struct reading *earlier = reading_at(before, i);
		const struct reading *later = &now->readings.items[i];

		reading_at(&stretch, i)->tally = tally_between(&earlier->tally, &later->tally);
		reading_at(&stretch, i)->lost[LOSS_MULTIPLEXED] =
			growth(earlier->lost[LOSS_MULTIPLEXED], later->lost[LOSS_MULTIPLEXED]);
	}
	for_each_dimension(by) {
		vec_for(slice, &now->by[by]) {
			const struct slice *earlier = slices_get(&before->by[by], slice->key);
			struct slice *part = vec_push(&stretch.by[by]);

			part->key = slice->key;
			part->name = xstrdup(slice->name);
			part->run_cnt = growth(earlier->run_cnt, slice->run_cnt);
			for (size_t i = 0; i < now->readings.count; i++)
				part->tallies[i] =
					tally_between(&earlier->tallies[i], &slice->tallies[i]);
		}
	}
	return stretch;
}

/* One whose runs are all still open is joined to the next, in which they will be measured. */
static bool is_usable(const struct series *stretch, const struct series *raw)
{
	bool ever_measured = false;
	bool measured = false;

	vec_for(reading, &raw->readings)
		ever_measured |= reading->tally.count != 0;
	vec_for(reading, &stretch->readings)
		measured |= reading->tally.count != 0;
	return stretch->run_cnt && (measured || !ever_measured);
}

static void remember(struct weights *self, const struct series *raw)
{
	struct scale one = scale_of_one();

	series_clear(&self->raw);
	add_costs(&self->raw, raw, &one);
	self->raw.run_cnt = raw->run_cnt;
	for (size_t i = 0; i < raw->readings.count; i++)
		reading_at(&self->raw, i)->lost[LOSS_MULTIPLEXED] =
			raw->readings.items[i].lost[LOSS_MULTIPLEXED];
}

/* Whatever is beyond the runs that were really measured is marked as such. */
static void keep_raw_counts(struct weights *self, const struct series *raw, bool is_exact)
{
	memcpy(self->sum.lost, raw->lost, sizeof(raw->lost));
	vec_for(own, &raw->readings) {
		struct reading *sum = reading_at(&self->sum, own - raw->readings.items);

		memcpy(sum->lost, own->lost, sizeof(own->lost));
		sum->tally.extrapolated =
			growth(own->tally.count - self->dropped[own - raw->readings.items],
			       sum->tally.count);
	}
	for_each_dimension(by) {
		vec_for(own, &raw->by[by]) {
			struct slice *sum = slices_get(&self->sum.by[by], own->key);
			struct tally *sums = sum->tallies;

			sum->name = sum->name ?: xstrdup(own->name);
			sum->run_cnt = is_exact ? own->run_cnt : sum->run_cnt;
			for (size_t i = 0; i < raw->readings.count; i++)
				sums[i].extrapolated = growth(own->tallies[i].count, sums[i].count);
		}
	}
}

/*
 * The `unseen` runs are divided among the keys as those of `stretch` were. A key's share may have
 * changed at any time since the pattern before, and without a `stretch` by any amount.
 */
static void add_variances(struct weights *self, const struct series *stretch, double unseen)
{
	const struct series *earlier = &self->pattern;

	for_each_dimension(by) {
		vec_for(slice, &(stretch ?: earlier)->by[by]) {
			const struct slice *before = slices_find(&earlier->by[by], slice->key);
			double step =
				stretch ? (double)slice->run_cnt / (double)stretch->run_cnt : 0;

			if (before && earlier->run_cnt)
				step -= (double)before->run_cnt / (double)earlier->run_cnt;
			slices_get(&self->sum.by[by], slice->key)->runs_variance +=
				pow(step * unseen, 2) / 2;
		}
	}
}

void weights_drop_if_nested(struct weights *self, const struct series *raw, double share)
{
	struct series stretch = series_between(&self->raw, raw);
	struct scale costs_alone = scale_of_one();
	bool is_nested = false;

	costs_alone.runs = 0;
	vec_for(reading, &stretch.readings)
		is_nested |= reading->tally.callees &&
			     (double)reading->tally.nested > share * (double)reading->tally.sum;
	for (size_t i = 0; is_nested && i < stretch.readings.count; i++)
		self->dropped[i] += stretch.readings.items[i].tally.count;
	if (is_nested)
		add_costs(&self->raw, &stretch, &costs_alone);
	series_clear(&stretch);
}

void weights_add(struct weights *self, const struct series *raw, __u64 runs, bool whole)
{
	struct series stretch = series_between(&self->raw, raw);
	double more = (double)growth(self->sum.run_cnt, runs);
	bool is_new = whole || is_usable(&stretch, raw);
	bool is_exact = runs == raw->run_cnt;
	struct scale scale = scale_of_one();

	if (!whole && !is_exact)
		add_variances(self, is_new ? &stretch : NULL,
			      is_new ? fmax(more - (double)stretch.run_cnt, 0) : more);
	if (is_new) {
		series_clear(&self->pattern);
		self->pattern = stretch;
		remember(self, raw);
	} else {
		series_clear(&stretch);
	}
	if (!whole && self->pattern.run_cnt)
		scale.runs = more / (double)self->pattern.run_cnt;
	vec_for(reading, &self->pattern.readings) {
		double measured = (double)reading->tally.count;

		scale.readings[reading - self->pattern.readings.items] =
			(whole ? measured + (double)reading->lost[LOSS_MULTIPLEXED] : more) /
			fmax(measured, 1);
	}
	/* Only runs between bursts take an earlier pattern. Others wait for the next one. */
	if (is_new || (!is_exact && self->pattern.run_cnt)) {
		add_costs(&self->sum, &self->pattern, &scale);
		self->sum.run_cnt = MAX(runs, self->sum.run_cnt);
	}
	keep_raw_counts(self, raw, is_exact);
}

void weights_put(const struct weights *self, struct series *series)
{
	struct scale one = scale_of_one();

	add_costs(series, &self->sum, &one);
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		series->lost[loss] += self->sum.lost[loss];
		for (size_t i = 0; i < self->sum.readings.count; i++)
			series->readings.items[i].lost[loss] +=
				self->sum.readings.items[i].lost[loss];
	}
}

void weights_clear(struct weights *self)
{
	series_clear(&self->raw);
	series_clear(&self->pattern);
	series_clear(&self->sum);
}
