// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the probes' maps to a snapshot. Nothing is reset, so it can be done at any time. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "measure/uprobe_state.h"
#include "uprobe.skel.h"

#define BATCH 512

struct reader {
	const struct uprobes *uprobes;
	struct series **series; /* by target; NULL for one that is no function */
	struct tab *tabs;
	__u64 *ended;
	int reading_of[METRIC_SLOTS]; /* by metric; -1 for one that gets no row */
};

typedef void visit_fn(struct reader *reader, const void *key, const void *value);

static int read_map(struct reader *reader, const struct bpf_map *map, visit_fn *visit)
{
	size_t key_size = bpf_map__key_size(map);
	size_t value_size = bpf_map__value_size(map);
	AUTO_FREE char *keys = xcalloc(BATCH, key_size);
	AUTO_FREE char *values = xcalloc(BATCH, value_size);
	__u64 cursor = 0;
	int err = 0;

	for (void *from = NULL; !err; from = &cursor) {
		__u32 count = BATCH;

		err = bpf_map_lookup_batch(bpf_map__fd(map), from, &cursor, keys, values, &count,
					   NULL);
		if (err && err != -ENOENT)
			return log_err(err, "cannot read the probes' results: %s", strerror(-err));
		for (size_t i = 0; i < count; i++)
			visit(reader, keys + i * key_size, values + i * value_size);
	}
	return 0;
}

/* NULL for the functions of calibration. */
static struct series *series_of(const struct reader *reader, __u32 target)
{
	return target < reader->uprobes->target_count ? reader->series[target] : NULL;
}

static struct slice *slice_of(struct series *series, const struct sums_key *key)
{
	if (key->slicing == SLICE_NONE)
		return NULL;
	return slices_get(key->slicing == SLICE_CPU ? &series->per_cpu : &series->by_ret,
			  key->value);
}

static void copy_tally(struct tally *tally, const struct metric_sums *sums)
{
	tally->count = sums->count;
	tally->sum = sums->sum;
	tally->nested = sums->nested;
	tally->callees = sums->callees;
	tally->min = sums->count ? ~sums->inverted_min : 0;
	tally->max = sums->max;
}

static void visit_sums(struct reader *reader, const void *raw_key, const void *value)
{
	const struct sums_key *key = raw_key;
	struct series *series = series_of(reader, key->target);
	struct slice *slice = series ? slice_of(series, key) : NULL;
	struct sums sums = {};

	if (!series)
		return;
	memcpy(&sums, value, bpf_map__value_size(reader->uprobes->skel->maps.sums));
	*(slice ? &slice->run_cnt : &reader->ended[key->target]) = sums.runs;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		int index = reader->reading_of[i];
		struct reading *reading;

		if (!uprobes_reads(reader->uprobes, i))
			continue;
		reading = &series->readings.items[index];
		copy_tally(slice ? &slice->tallies[index] : &reading->tally, &sums.metrics[i]);
		series->has_self |= sums.metrics[i].callees != 0;
		if (!slice)
			memcpy(reading->lost, sums.metrics[i].lost, sizeof(reading->lost));
	}
}

static void visit_page(struct reader *reader, const void *raw_key, const void *value)
{
	const struct sums_key *key = raw_key;
	const struct hist_page *page = value;
	struct series *series = series_of(reader, key->target);
	struct slice *slice = series ? slice_of(series, key) : NULL;
	int index = reader->reading_of[key->page / HIST_PAGES];
	__u32 first_bucket = key->page % HIST_PAGES * HIST_STEPS;

	for (__u32 i = 0; series && i < HIST_STEPS; i++) {
		if (page->counts[i])
			tally_add_bucket(slice ? &slice->tallies[index]
					       : &series->readings.items[index].tally,
					 first_bucket + i, page->counts[i]);
	}
}

static void visit_tab(struct reader *reader, const void *key, const void *value)
{
	__u32 target = *(const __u32 *)key;

	if (target < reader->uprobes->target_count)
		reader->tabs[target] = *(const struct tab *)value;
}

static void add_reading(const struct uprobes *uprobes, const struct subject *subject,
			struct series *series, size_t metric)
{
	struct reading *reading = series_add(series, &uprobes->config->metrics.items[metric]);

	reading->error = xstrdup(uprobes->counters->missing[metric]);
	if (!uprobes_reads(uprobes, metric) || subject->pairing == PAIR_LEFT_OUT)
		return;
	if (subject->pairing == PAIR_NONE) {
		reading->error = xasprintf("its calls are only counted: %s",
					   subject->count_only ?: subject->plan->count_only);
		return;
	}
	reading->overhead = uprobes->tariffs[subject_window(subject)].windows[metric];
	if (!reading->overhead.done && !uprobes->config->raw)
		reading->error = xstrdup(
			"the counter never had a place on the PMU during calibration; ask for fewer metrics, or add 'raw'");
}

static void add_series(struct reader *reader, const struct subject *subject,
		       struct snapshot *snapshot)
{
	const struct uprobes *uprobes = reader->uprobes;
	struct series *series = snapshot_add(snapshot, subject->target, "uprobe");

	series->error = xstrdup(subject->error);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (reader->reading_of[i] >= 0)
			add_reading(uprobes, subject, series, i);
	}
	if (subject->count_only)
		notes_add(&series->notes, "count_only", "%s", subject->count_only);
	if (uprobes->measuring && subject_is_instant(subject))
		notes_add(&series->notes, "near_overhead",
			  "the cost is too small to tell from the probes' own");
}

static void prepare_series(struct reader *reader, struct snapshot *snapshot)
{
	const struct uprobes *uprobes = reader->uprobes;
	const struct metric_set *metrics = &uprobes->config->metrics;
	size_t next = snapshot->series.count;
	int readings = 0;

	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		bool dropped = metrics->defaulted && uprobes->counters->missing[i];

		reader->reading_of[i] = i < metrics->count && !dropped ? readings++ : -1;
	}
	for (size_t i = 0; i < uprobes->target_count; i++) {
		if (uprobes->subjects[i].target)
			add_series(reader, &uprobes->subjects[i], snapshot);
	}
	for (size_t i = 0; i < uprobes->target_count; i++) {
		if (uprobes->subjects[i].target)
			reader->series[i] = &snapshot->series.items[next++];
	}
}

/* How far a toll may be off, as a share of it. */
static double toll_doubt(const struct uprobes *uprobes, size_t metric)
{
	double spread = 0;
	double cost = 0;

	for (unsigned int toll = 0; toll < TOLL_KINDS; toll++) {
		const struct calibration *known = &uprobes->tariffs[toll].tolls[metric];

		if (known->done) {
			spread += known->spread;
			cost += known->per_run;
		}
	}
	return cost > 0 ? spread / cost : 0;
}

static void finish_series(const struct reader *reader, size_t target, bool has_self)
{
	const struct uprobes *uprobes = reader->uprobes;
	const struct tab *tab = &reader->tabs[target];
	struct series *series = reader->series[target];
	__u64 settled = reader->ended[target] + tab->table_full;

	series->run_cnt = tab->runs;
	series->has_self |= has_self;
	if (tab->unsliced)
		notes_add(
			&series->notes, "partial_breakdown",
			"some calls are missing from the breakdown: it keeps %d return values a function, and none for a call that ends in a jump",
			RET_VALUES);
	if (uprobes->subjects[target].pairing < PAIR_SITES)
		return;
	series->lost[LOSS_TABLE_FULL] = tab->table_full;
	series->lost[LOSS_NO_EXIT] = tab->no_exit;
	/* Until the run is over, a call that is open may yet end. */
	if (uprobes->stopped && tab->runs > settled)
		series->lost[LOSS_NO_EXIT] = MAX(tab->runs - settled, tab->no_exit);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct reading *reading;

		if (!uprobes_reads(uprobes, i))
			continue;
		reading = &series->readings.items[reader->reading_of[i]];
		if (reading->tally.count)
			reading->overhead.spread += toll_doubt(uprobes, i) *
						    (double)reading->tally.nested /
						    (double)reading->tally.count;
	}
}

int uprobes_read(struct uprobes *uprobes, struct snapshot *snapshot)
{
	size_t count = uprobes->target_count;
	AUTO_FREE struct series **series = xcalloc(count, sizeof(struct series *));
	AUTO_FREE struct tab *tabs = xcalloc(count, sizeof(*tabs));
	AUTO_FREE __u64 *ended = xcalloc(count, sizeof(*ended));
	struct reader reader = {
		.uprobes = uprobes, .series = series, .tabs = tabs, .ended = ended
	};
	size_t before = snapshot->series.count;
	int err;

	prepare_series(&reader, snapshot);
	/* Entries are read last, so that no more calls have ended than have begun. */
	err = read_map(&reader, uprobes->skel->maps.sums, visit_sums)
		      ?: read_map(&reader, uprobes->skel->maps.hist_pages, visit_page)
		      ?: read_map(&reader, uprobes->skel->maps.tabs, visit_tab);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if (series[i])
			finish_series(&reader, i, snapshot->series.count - before > 1);
	}
	uprobes_note_slowdown(uprobes, tabs, snapshot);
	return 0;
}
