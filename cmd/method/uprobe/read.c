// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the probes' maps to a snapshot. Nothing is reset, so it can be done at any time. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/state.h"
#include "uprobe.skel.h"

#define BATCH 512
/* A function has the note `contended` once this share of its calls, and so many, have overlapped.
 */
#define CONTENDED_SHARE 0.1
#define CONTENDED_LEAST 20

/* Which return value the pages with a slice's number are for. */
struct numbering {
	__u32 target;
	__u32 number;
	__s64 ret;
};

struct reader {
	const struct uprobes *uprobes;
	struct series **series; /* by target; NULL for one that is no function */
	struct func_counts *func_counts;
	VEC(struct numbering) numberings;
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

static int compare_numberings(const void *left, const void *right)
{
	const struct numbering *a = left;
	const struct numbering *b = right;

	return COMPARE(a->target, b->target) ?: COMPARE(a->number, b->number);
}

static void visit_slice(struct reader *reader, const void *raw_key, const void *value)
{
	const struct slice_key *key = raw_key;
	const struct slice_head *head = value;
	struct series *series = series_of(reader, key->target);

	if (!series)
		return;
	if (key->slicing == SLICE_CPU) {
		slices_get(&series->by[BY_CPU], key->value)->run_cnt = head->runs;
		return;
	}
	slices_get(&series->by[BY_RET], key->value)->run_cnt = head->runs;
	*vec_push(&reader->numberings) =
		(struct numbering){ key->target, head->number, key->value };
}

/* NULL for a return value that is newer than our list of them. */
static struct tally *tally_of(const struct reader *reader, struct series *series,
			      const struct page_key *key)
{
	struct numbering wanted = { .target = key->target, .number = key->slice };
	int index = reader->reading_of[key->metric];
	const struct numbering *found = NULL;

	if (key->slicing == SLICE_NONE)
		return &series->readings.items[index].tally;
	if (key->slicing == SLICE_CPU)
		return &slices_get(&series->by[BY_CPU], key->slice)->tallies[index];
	if (reader->numberings.count)
		found = bsearch(&wanted, reader->numberings.items, reader->numberings.count,
				sizeof(wanted), compare_numberings);
	return found ? &slices_get(&series->by[BY_RET], found->ret)->tallies[index] : NULL;
}

static void add_page(struct tally *tally, const struct result_page *page, __u32 first_bucket)
{
	struct tally part = {
		.sum = page->sum,
		.nested = page->nested,
		.callees = page->callees,
		.min = ~page->inverted_min,
		.max = page->max,
	};

	for (__u32 i = 0; i < HIST_STEPS; i++) {
		part.count += page->counts[i];
		if (page->counts[i])
			tally_add_bucket(tally, first_bucket + i, page->counts[i]);
	}
	/* The page may have been copied while its first run was being added. */
	part.min = MIN(part.min, part.max);
	tally_merge(tally, &part);
}

static void visit_page(struct reader *reader, const void *raw_key, const void *value)
{
	const struct page_key *key = raw_key;
	const struct result_page *page = value;
	struct series *series = series_of(reader, key->target);
	struct tally *tally = series ? tally_of(reader, series, key) : NULL;

	if (!tally)
		return;
	series->has_self |= page->callees != 0;
	if (key->page != LOSS_PAGE)
		add_page(tally, page, key->page * HIST_STEPS);
	else if (key->slicing == SLICE_NONE)
		memcpy(series->readings.items[reader->reading_of[key->metric]].lost, page->counts,
		       LOSS_COUNT * sizeof(*page->counts));
}

static void visit_counts(struct reader *reader, const void *key, const void *value)
{
	__u32 target = *(const __u32 *)key;

	if (target < reader->uprobes->target_count)
		reader->func_counts[target] = *(const struct func_counts *)value;
}

static void add_reading(const struct uprobes *uprobes, const struct probed_func *func,
			struct series *series, size_t metric)
{
	struct reading *reading = series_add(series, &uprobes->config->metrics.items[metric]);

	reading->error = xstrdup(uprobes->counters->missing[metric]);
	if (!uprobes_reads(uprobes, metric) || func->pairing == PAIR_LEFT_OUT)
		return;
	if (func->pairing == PAIR_NONE) {
		reading->error = xasprintf("its calls are only counted: %s",
					   func->count_only ?: func->plan->count_only);
		return;
	}
	reading->stood_still = uprobes->stood_still[metric];
	reading->overhead = uprobes->hit_costs[probed_func_window(func)].windows[metric];
	if (!reading->overhead.done && !uprobes->config->raw)
		reading->error = xstrdup(
			"the counter never had a place on the PMU during calibration; ask for fewer metrics, or add 'raw'");
}

static void add_series(struct reader *reader, const struct probed_func *func,
		       struct snapshot *snapshot)
{
	const struct uprobes *uprobes = reader->uprobes;
	struct series *series = snapshot_add(snapshot, func->target, "uprobe");

	series->error = xstrdup(func->error);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (reader->reading_of[i] >= 0)
			add_reading(uprobes, func, series, i);
	}
	if (func->count_only)
		notes_add(&series->notes, NOTE_COUNT_ONLY, "%s", func->count_only);
	if (uprobes->measuring && probed_func_is_instant(func))
		notes_add(&series->notes, NOTE_NEAR_OVERHEAD,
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
		if (uprobes->funcs[i].target)
			add_series(reader, &uprobes->funcs[i], snapshot);
	}
	for (size_t i = 0; i < uprobes->target_count; i++) {
		if (uprobes->funcs[i].target)
			reader->series[i] = &snapshot->series.items[next++];
	}
}

/* How far the cost of a hit may be off, as a share of it. */
static double hit_cost_doubt(const struct uprobes *uprobes, size_t metric)
{
	double spread = 0;
	double cost = 0;

	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct calibration *known = &uprobes->hit_costs[hit_kind].whole[metric];

		if (known->done) {
			spread += known->spread;
			cost += known->per_run;
		}
	}
	return cost > 0 ? spread / cost : 0;
}

/* Returns the calls that have ended, measured or lost. */
static __u64 finish_reading(const struct reader *reader, size_t target, size_t metric)
{
	struct reading *reading =
		&reader->series[target]->readings.items[reader->reading_of[metric]];
	const struct other_links *others = &reader->uprobes->other_links;
	__u64 ended = reading->tally.count;

	/* Passing the links of other processes is mostly cache misses, which vary by half. */
	if (reading->overhead.done)
		reading->overhead.spread += (double)others->most * others->each[metric] / 2;
	if (ended)
		reading->overhead.spread += hit_cost_doubt(reader->uprobes, metric) *
					    (double)reading->tally.nested / (double)ended;
	reading->lost[LOSS_TABLE_FULL] += reader->func_counts[target].unrecorded[metric];
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		ended += reading->lost[loss];
	return ended;
}

static void finish_series(const struct reader *reader, size_t target, bool has_self)
{
	const struct uprobes *uprobes = reader->uprobes;
	const struct func_counts *counts = &reader->func_counts[target];
	struct series *series = reader->series[target];
	__u64 settled = 0;

	series->run_cnt = counts->runs;
	series->has_self |= has_self;
	if (counts->unsliced)
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"some calls are missing from the breakdown: it keeps %d return values a function, and none for a call that ends in a jump",
			RET_VALUES);
	if (counts->overlaps >= CONTENDED_LEAST &&
	    (double)counts->overlaps > CONTENDED_SHARE * (double)counts->runs)
		notes_add(
			&series->notes, NOTE_CONTENDED,
			"several threads were in its probes at once, and their waits for each other in the kernel count as its cost");
	series->most_at_once = uprobes->skel->bss->stacks;
	if (!uprobes->measuring || uprobes->funcs[target].pairing < PAIR_SITES)
		return;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (uprobes_reads(uprobes, i))
			settled = finish_reading(reader, target, i) + counts->table_full;
	}
	series->lost[LOSS_TABLE_FULL] = counts->table_full;
	series->lost[LOSS_NO_EXIT] = counts->no_exit;
	/* Until the run is over, a call that is open may yet end. */
	if (uprobes->stopped && counts->runs > settled)
		series->lost[LOSS_NO_EXIT] = MAX(counts->runs - settled, counts->no_exit);
}

/* Entries are read last, so that no more calls have ended than have begun. */
static int read_maps(struct reader *reader)
{
	const struct uprobe_bpf *skel = reader->uprobes->skel;
	int err = read_map(reader, skel->maps.slices, visit_slice);

	vec_sort(&reader->numberings, compare_numberings);
	err = err ?: read_map(reader, skel->maps.pages, visit_page);
	vec_free(&reader->numberings);
	return err ?: read_map(reader, skel->maps.func_counts, visit_counts);
}

static void note_other_links(const struct uprobes *uprobes, struct notes *notes)
{
	const struct other_links *others = &uprobes->other_links;
	double most_ns = (double)others->most * others->each_ns;

	if (most_ns >= NS_PER_US)
		notes_add(
			notes, NOTE_MANY_LINKS,
			"up to %zu processes had probes of their own, which added about %.0f us to each hit%s; 'pid all' avoids that",
			others->most + 1, most_ns / NS_PER_US,
			uprobes->config->raw ? "" : " and is taken off as an estimate");
}

int uprobes_read(struct uprobes *uprobes, struct snapshot *snapshot)
{
	size_t count = uprobes->target_count;
	AUTO_FREE struct series **series = xcalloc(count, sizeof(struct series *));
	AUTO_FREE struct func_counts *func_counts = xcalloc(count, sizeof(*func_counts));
	struct reader reader = { .uprobes = uprobes, .series = series, .func_counts = func_counts };
	size_t before = snapshot->series.count;
	int err;

	prepare_series(&reader, snapshot);
	err = read_maps(&reader);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if (series[i])
			finish_series(&reader, i, snapshot->series.count - before > 1);
	}
	note_other_links(uprobes, &snapshot->notes);
	uprobes_note_slowdown(uprobes, snapshot);
	return 0;
}
