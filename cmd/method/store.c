// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/store.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/dimensions.h"
#include "method/kernel_fields.h"
#include "method/trials.h"
#include "result/heavy_keys.h"

#define BATCH 512
/* In the time of one lookup, a batch passes about so many elements or empty buckets. */
#define LOOKUP_COST 64
#define SPARE_KEYS 8192
/* Where their pages are allocated at the start. */
#define FRUGAL_SPARE_KEYS 1024
/* A hash map's 16-byte buckets exist from the start, even where its elements do not. */
#define SLICE_LIMIT (STORE_OPEN_KEYS + 2UL * SPARE_KEYS)
#define PAGE_LIMIT (1UL << 18)
/* At 512 bytes a page, these and the slices stay within the 64 MiB that fentry allows them. */
#define FRUGAL_PAGE_LIMIT (3UL << 15)
/*
 * Kernel code may run with interrupts off, where allocation soon fails. So few pages are set aside.
 */
#define FEW_PAGES (1UL << 14)
#define PAGES_A_HISTOGRAM 8

static const struct {
	const char *name;
	enum bpf_map_type type;
	__u32 key_size;
	__u32 value_size;
} maps[STORE_MAPS] = {
	{ "store_targets", BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct store_target) },
	{ "store_slices", BPF_MAP_TYPE_HASH, sizeof(struct store_key), sizeof(struct store_slice) },
	{ "store_pages", BPF_MAP_TYPE_HASH, sizeof(struct store_key), sizeof(struct store_page) },
};

static bool is_frugal(const struct store *store)
{
	return store->in_kernel || !store->may_grow;
}

void store_plan(struct store *store)
{
	struct task_access *task = &store->settings.task;
	const char *why = NULL;
	bool of_task = false;

	for_each_dimension(by)
		of_task |= store->by[by] && dimension_rule(by).of_task;
	store->may_grow = kernel_has_growing_maps();
	store->settings.lacks_exchange = !kernel_has_exchange();
	store->settings.spare_keys = is_frugal(store) ? FRUGAL_SPARE_KEYS : SPARE_KEYS;
	task_access_find_namespace(task);
	if (store->by[BY_CALLER] && !store->in_kernel)
		file_access_find_fields(&store->settings.file);
	if (of_task)
		why = task_access_find_fields(task, store->in_kernel);
	for_each_dimension(by) {
		store->absent[by] = store->by[by] && dimension_rule(by).of_task ? why : NULL;
		if (store->by[by] && by == BY_DEV)
			store->absent[by] = device_access_find_fields(&store->settings.device);
		store->settings.dimensions |= (__u64)(store->by[by] && !store->absent[by]) << by;
	}
}

int store_report_absent(const struct store *store, const struct method_config *config)
{
	int err = 0;

	for_each_dimension(by) {
		if (!err && store->absent[by])
			err = step_down(config, "leaving out %s: %s", dimensions[by].keyword,
					store->absent[by]);
	}
	return err;
}

static bool keeps(const struct store *store, enum dimension by)
{
	return store->settings.dimensions >> by & 1;
}

/* `spare` adds the keys that only a target with very many will have. */
static size_t slices_wanted(const struct store *store, bool spare)
{
	size_t each = 0;
	size_t limited = 0;

	/* SLICE_OTHER and SLICE_SOFTIRQ come on top of a dimension's keys. */
	for_each_dimension(by) {
		each += keeps(store, by) ? (dimension_rule(by).keys ?: store->cpus) + 2 : 0;
		limited += spare && keeps(store, by) && dimension_rule(by).keys;
	}
	return store->targets * (each + limited * MAX_WINNERS) +
	       (limited ? store->settings.spare_keys : 0);
}

static size_t pages_wanted(const struct store *store, bool spare)
{
	size_t wholes = store->whole ? store->targets * store->metrics : 0;
	size_t histograms = wholes + slices_wanted(store, spare) * store->metrics;

	if (is_frugal(store))
		return MIN(histograms * PAGES_A_HISTOGRAM * (store->whole ? 2 : 1),
			   FRUGAL_PAGE_LIMIT);
	return MAX(MIN(histograms * (LOSS_PAGE + 1), PAGE_LIMIT), wholes * PAGES_A_HISTOGRAM);
}

int store_create(struct store *store)
{
	size_t sizes[STORE_MAPS] = { store->targets, MIN(slices_wanted(store, true), SLICE_LIMIT),
				     pages_wanted(store, true) };
	bool is_small = store->in_kernel &&
			MAX(slices_wanted(store, false), pages_wanted(store, false)) <= FEW_PAGES;
	int err = 0;

	if (!store->whole && !store->settings.dimensions)
		return 0;
	store->created = true;
	for (enum store_map map = 0; map < STORE_MAPS; map++) {
		bool grows = maps[map].type == BPF_MAP_TYPE_HASH && store->may_grow && !is_small;
		LIBBPF_OPTS(bpf_map_create_opts, options,
			    .map_flags = grows ? BPF_F_NO_PREALLOC : 0);

		store->fds[map] =
			err
				?: bpf_map_create(maps[map].type, maps[map].name,
						  maps[map].key_size, maps[map].value_size,
						  MAX(sizes[map], 1), &options);
		err = MIN(store->fds[map], 0);
	}
	return err;
}

struct bpf_map *store_placeholder(const struct bpf_object *object, enum store_map map)
{
	return bpf_object__find_map_by_name(object, maps[map].name);
}

void store_clear(struct store *store)
{
	for (enum store_map map = 0; store->created && map < STORE_MAPS; map++)
		fd_close(&store->fds[map]);
	store->created = false;
}

int store_visit_map(int fd, size_t key_size, size_t value_size, map_visitor *visit, void *context)
{
	AUTO_FREE char *keys = xcalloc(BATCH, key_size);
	AUTO_FREE char *values = xcalloc(BATCH, value_size);
	__u64 cursor = 0;
	int err = 0;

	for (void *from = NULL; !err; from = &cursor) {
		__u32 count = BATCH;

		err = bpf_map_lookup_batch(fd, from, &cursor, keys, values, &count, NULL);
		if (err && err != -ENOENT)
			return log_err(err, "cannot read the probes' results: %s", strerror(-err));
		for (size_t i = 0; i < count; i++)
			visit(context, keys + i * key_size, values + i * value_size);
	}
	return 0;
}

static struct series *series_of(const struct store_reading *into, __u32 target)
{
	return target < into->count ? into->series[target] : NULL;
}

static void add_page(struct tally *tally, const struct store_page *page, __u32 first_bucket)
{
	struct tally part = {
		.sum = page->sum,
		.nested = (__s64)page->nested,
		.callees = page->callees,
		.min = ~page->inverted_min,
		.max = page->max,
	};

	for (__u32 i = 0; i < HIST_STEPS; i++) {
		part.count += page->counts[i];
		tally_add_bucket(tally, first_bucket + i, page->counts[i]);
	}
	/* The page may have been copied while its first run was being added. */
	part.min = MIN(part.min, part.max);
	tally_merge(tally, &part);
}

static void visit_page(void *context, const void *key, const void *value)
{
	const struct store_reading *into = context;
	const struct store_key *place = key;
	const struct store_page *page = value;
	struct series *series = series_of(into, place->target);
	int index = into->reading_of[place->metric];
	struct reading *reading;

	if (!series)
		return;
	reading = &series->readings.items[index];
	series->has_self |= page->callees != 0;
	if (place->dimension != STORE_WHOLE)
		add_page(&slices_get(&series->by[place->dimension], place->key)->tallies[index],
			 page, place->page * HIST_STEPS);
	else if (place->page != LOSS_PAGE)
		add_page(&reading->tally, page, place->page * HIST_STEPS);
	else
		memcpy(reading->lost, page->counts, sizeof(reading->lost));
}

static void visit_slice(void *context, const void *key, const void *value)
{
	const struct store_key *place = key;
	const struct store_slice *stored = value;
	struct series *series = series_of(context, place->target);
	struct slice *slice = series ? slices_get(&series->by[place->dimension], place->key) : NULL;

	if (!slice)
		return;
	slice->run_cnt = stored->runs;
	if (stored->name[0] && !slice->name)
		slice->name = xasprintf("%.*s", STORE_NAME_SIZE, stored->name);
}

static void note_left_out(struct series *series, enum dimension by)
{
	if (dimensions[by].return_values && series->target->kind->is_span)
		notes_add(&series->notes, NOTE_NO_BREAKDOWN,
			  "by_ret is left out: a span returns nothing");
	else if (dimensions[by].return_values && series->target->kind->code != CODE_USER)
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"some runs are missing from by_ret, which ran out of room; it keeps %u values a function",
			dimension_rule(by).keys);
	else if (dimensions[by].return_values)
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"some calls are missing from the breakdown: it keeps %u return values a function, and none for a call that ends in a jump",
			dimension_rule(by).keys);
	else
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"some runs are missing from %s, which ran out of room; select fewer targets or metrics",
			dimensions[by].keyword);
}

static void visit_target(void *context, const void *key, const void *value)
{
	const struct store_reading *into = context;
	const struct store_target *totals = value;
	struct series *series = series_of(into, *(const __u32 *)key);

	if (!series)
		return;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (totals->unrecorded[i])
			series->readings.items[into->reading_of[i]].lost[LOSS_TABLE_FULL] +=
				totals->unrecorded[i];
	}
	for_each_dimension(by) {
		if (totals->by[by].other_runs)
			slices_get(&series->by[by], SLICE_OTHER)->run_cnt =
				totals->by[by].other_runs;
		if (totals->by[by].winners)
			note_late_entries(series, by, totals->by[by].winners);
		if (totals->by[by].left_out)
			note_left_out(series, by);
	}
}

struct store_keys {
	struct store_key *items;
	size_t count;
	size_t room;
};

static void visit_key(void *keys, const void *key, const void *value)
{
	(void)value;
	*vec_push((struct store_keys *)keys) = *(const struct store_key *)key;
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct store_key *)a)->key, ((const struct store_key *)b)->key);
}

/* Slices are kept in the order of their keys, and in the maps' order each would move the rest. */
static int add_slices(const struct store *store, const struct store_reading *into)
{
	struct store_keys keys = {};
	int err = store_visit_map(store->fds[STORE_SLICES], sizeof(struct store_key),
				  sizeof(struct store_slice), visit_key, &keys);

	vec_sort(&keys, compare_keys);
	vec_for(place, &keys) {
		if (series_of(into, place->target))
			slices_get(&series_of(into, place->target)->by[place->dimension],
				   place->key);
	}
	vec_free(&keys);
	return err;
}

static void look_up_pages(const struct store *store, struct store_reading *into, __u32 target)
{
	struct store_key key = { .target = target, .dimension = STORE_WHOLE };
	struct store_page page;

	for (; key.metric < store->metrics; key.metric++) {
		for (key.page = 0; key.page <= LOSS_PAGE; key.page++) {
			if (!bpf_map_lookup_elem(store->fds[STORE_PAGES], &key, &page))
				visit_page(into, &key, &page);
		}
	}
}

/* Looks up the keys of the few targets that are wanted, where that is quicker. */
static int read_map(const struct store *store, enum store_map map, struct store_reading *into)
{
	static map_visitor *const visitors[STORE_MAPS] = { visit_target, visit_slice, visit_page };
	size_t cost = into->only ? into->only->count * LOOKUP_COST : 0;
	struct store_target totals;

	if (cost && map == STORE_PAGES && !store->settings.dimensions &&
	    cost * store->metrics * LOSS_PAGE < pages_wanted(store, true)) {
		vec_for(target, into->only)
			look_up_pages(store, into, *target);
		return 0;
	}
	if (!cost || map != STORE_TARGETS || cost >= store->targets)
		return store_visit_map(store->fds[map], maps[map].key_size, maps[map].value_size,
				       visitors[map], into);
	vec_for(target, into->only) {
		if (!bpf_map_lookup_elem(store->fds[map], target, &totals))
			visit_target(into, target, &totals);
	}
	return 0;
}

/* Costs are read before counts, so that no run is measured that was not counted. */
int store_read(const struct store *store, const struct store_reading *into)
{
	struct store_reading context = *into;
	int err = store->created && store->settings.dimensions ? add_slices(store, into) : 0;

	for (size_t map = STORE_MAPS; store->created && !err && map--;)
		err = read_map(store, map, &context);
	return err;
}

/* The whole and its slices were read at different moments, so the slices stand for both. */
static void take_whole_from(struct series *series, const struct slices *slices)
{
	series->run_cnt = 0;
	vec_for(slice, slices)
		series->run_cnt += slice->run_cnt;
	for (size_t i = 0; i < series->readings.count; i++) {
		struct tally *whole = &series->readings.items[i].tally;

		tally_clear(whole);
		vec_for(slice, slices)
			tally_merge(whole, &slice->tallies[i]);
	}
}

void store_reconcile(const struct store *store, struct series *series, __u64 unseen, bool running)
{
	for_each_dimension(by) {
		struct slices *slices = &series->by[by];

		if (store->absent[by])
			notes_add(&series->notes, NOTE_NO_BREAKDOWN, "%s is left out: %s",
				  dimensions[by].keyword, store->absent[by]);
		if (!keeps(store, by) || dimension_rule(by).no_other)
			continue;
		if (unseen)
			slices_get(slices, SLICE_OTHER)->run_cnt += unseen;
		if (dimension_rule(by).of_task)
			task_note_namespace(series, by);
		if (running && !dimension_rule(by).at_exit &&
		    !notes_have(&series->notes, NOTE_PARTIAL_BREAKDOWN))
			take_whole_from(series, slices);
	}
}
