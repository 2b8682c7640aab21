// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the probes' memory to a snapshot. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/fentry/state.h"
#include "target/prog/hook_args.h"

#define REREADS 4

/* One target's series while it is put together. */
struct assembly {
	const struct fentry *fentry;
	const struct fentry_arrays *arrays;
	const struct fentry_func *func;
	struct series *series;
	int readings[METRIC_SLOTS]; /* each value's place in the series */
};

/* Those of the context in which the target runs, or NULL under `raw`. */
static const struct fentry_overheads *overheads_of(const struct assembly *assembly)
{
	const struct fentry_site *site =
		fentry_site_at(assembly->arrays, assembly->func->context_site);

	return assembly->func->costs ? &assembly->func->costs->in[READ_ONCE(site->context)] : NULL;
}

static void read_tally(const struct fentry_tally *live, struct tally *tally)
{
	/* The probes go on meanwhile, and the sums must belong to the count. */
	for (int i = 0; i < REREADS && tally->count != READ_ONCE(live->count); i++) {
		tally->count = __atomic_load_n(&live->count, __ATOMIC_ACQUIRE);
		tally->sum = READ_ONCE(live->sum);
		tally->nested = READ_ONCE(live->nested);
		tally->callees = READ_ONCE(live->callees);
	}
	if (!tally->count)
		return;
	for (__u32 i = 0; i < HIST_BUCKETS; i++) {
		if (READ_ONCE(live->buckets[i]))
			tally_add_bucket(tally, i, READ_ONCE(live->buckets[i]));
	}
	tally->max = READ_ONCE(live->max);
	tally->min = MIN(READ_ONCE(live->min), tally->max);
}

static void add_cell(const struct assembly *assembly, __u32 shard, __u32 lane)
{
	const struct fentry_object *object = assembly->arrays->object;
	const struct fentry_cell *cell =
		fentry_cell_at(assembly->arrays, assembly->func->site, shard, lane);
	const struct fentry_site *site = fentry_site_at(assembly->arrays, assembly->func->site);
	struct series *series = assembly->series;
	__u64 runs = __atomic_load_n(&cell->run_cnt, __ATOMIC_ACQUIRE);
	const struct fentry_overheads *overheads = overheads_of(assembly);
	struct slice *by_ret = NULL;

	if (runs && lane == FENTRY_RET_LANES)
		notes_add(&series->notes, NOTE_MANY_RETURNS,
			  "by_ret shows only the first %d values that it returned",
			  FENTRY_RET_LANES);
	else if (runs && site->ret_mask)
		by_ret = slices_get(&series->by[BY_RET],
				    (__s64)(site->ret_keys[lane] ^ FENTRY_RET_BIAS));
	if (by_ret)
		by_ret->run_cnt += runs;
	for (__u32 i = 0; i < object->settings.value_count; i++) {
		AUTO(tally_clear) struct tally tally = {};
		int index = assembly->readings[i];

		read_tally(&cell->tallies[i], &tally);
		if (!tally.count)
			continue;
		if (overheads)
			tally.nested +=
				tally.count *
				fentry_excess(object, overheads,
					      fentry_shard_kind(assembly->arrays, shard), i);
		tally_merge(&series->readings.items[index].tally, &tally);
		if (by_ret)
			tally_merge(&by_ret->tallies[index], &tally);
		if (assembly->fentry->method.config->by[BY_CPU] && !object->store->by[BY_CPU])
			tally_merge(&slices_get(&series->by[BY_CPU], shard)->tallies[index],
				    &tally);
	}
}

/* Returns the number of runs that began inside another. */
static __u64 add_state(const struct assembly *assembly, __u32 cpu)
{
	const struct fentry *fentry = assembly->fentry;
	const struct fentry_state *state =
		fentry_state_at(assembly->arrays, assembly->func->site, cpu);
	struct series *series = assembly->series;
	__u64 runs = state ? READ_ONCE(state->run_cnt) : 0;

	if (!runs)
		return 0;
	series->run_cnt += runs;
	if (fentry->method.config->by[BY_CPU])
		slices_get(&series->by[BY_CPU], cpu)->run_cnt = runs;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		series->lost[loss] += READ_ONCE(state->lost[loss]);
		for (__u32 i = 0; i < assembly->arrays->object->settings.value_count; i++)
			series->readings.items[assembly->readings[i]].lost[loss] +=
				READ_ONCE(state->values_lost[i][loss]);
	}
	for (int slot = 0; fentry->stopped && slot < FENTRY_FRAMES; slot++)
		series->lost[LOSS_NO_EXIT] += READ_ONCE(state->keys[slot]) != 0;
	return READ_ONCE(state->overlaps);
}

static void add_readings(struct assembly *assembly)
{
	const struct fentry_object *object = assembly->arrays->object;
	const struct fentry_overheads *costs = overheads_of(assembly);

	for (size_t metric = 0; metric < object->plan->count; metric++) {
		struct reading *reading =
			metric_plan_add_reading(object->plan, metric, assembly->series);

		for (__u32 i = 0; i < object->settings.value_count; i++) {
			if (object->settings.metrics[i] != metric)
				continue;
			assembly->readings[i] = (int)assembly->series->readings.count - 1;
			if (costs)
				reading->overhead = fentry_min_baseline(object, costs, i);
			if (costs && !reading->overhead.done)
				reading->error = xstrdup(FENTRY_PMU_TAKEN);
		}
	}
}

static void add_notes(const struct assembly *assembly, __u64 overlaps, bool gone)
{
	const struct fentry_func *func = assembly->func;
	const struct fentry_object *object = assembly->arrays->object;
	const struct counters *switches = assembly->fentry->switches;
	struct notes *notes = &assembly->series->notes;

	notes_merge(notes, &func->notes);
	if (gone && !func->error)
		notes_add(notes, NOTE_UNLOADED, "it was unloaded or replaced during the run");
	if (func->gaps)
		notes_add(
			notes, NOTE_GAP,
			"while it was idle, the probes came off to see whether it is still loaded: %llu times, %.1f ms in all",
			func->gaps, (double)func->gaps_ns / NS_PER_MS);
	if (overlaps && !object->settings.nested && !func->shape.guard)
		notes_add(
			notes, NOTE_NESTED,
			"it ran inside itself, and an outer run's cost includes the inner runs with their probes");
	if (func->misses.entry && func->misses.exit)
		notes_add(
			notes, NOTE_DISTURBED,
			"it interrupted its own probes, so a run may have been paired with another's start");
	if (func->shape.guard && switches && !switches->count &&
	    object->settings.elapsed == METRIC_SLOTS)
		notes_add(notes, NOTE_DISTURBED,
			  "a run that was preempted includes other threads' work, since %s",
			  switches->missing[0]);
}

static void finish_series(const struct assembly *assembly, bool gone)
{
	const struct fentry *fentry = assembly->fentry;
	const struct fentry_arrays *arrays = assembly->arrays;
	const struct fentry_settings *settings = &arrays->object->settings;
	struct series *series = assembly->series;
	/* Whether a skipped run was inside the function of `within` is unknown. */
	__u64 skipped = settings->within ? 0 : assembly->func->misses.entry;
	__u64 stateless = READ_ONCE(fentry_site_at(arrays, assembly->func->site)->stateless_runs);
	__u64 overlaps = 0;

	for (__u32 cpu = 0; cpu < settings->cpu_limit; cpu++)
		overlaps += add_state(assembly, cpu);
	skipped += settings->within ? 0 : stateless;
	series->run_cnt += skipped;
	series->adapts_every = fentry->method.config->adapts_every;
	/*
	 * Sparse states were copied before the cells were read, and more runs may have ended since.
	 */
	vec_for(reading, &series->readings) {
		if (arrays->sparse)
			series->run_cnt = MAX(series->run_cnt, reading->tally.count);
	}
	series->lost[LOSS_TABLE_FULL] += stateless / fentry->method.config->every;
	if (stateless && (arrays->store.by[BY_CPU] || arrays->store.by[BY_RET]))
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"the runs that were lost as table_full are in no breakdown; select fewer programs");
	series->lost[LOSS_RECURSION] += assembly->func->misses.entry / fentry->method.config->every;
	store_reconcile(&arrays->store, series, skipped, !fentry->stopped);
	if (series->by[BY_DEV].count && !fentry_device_of(series->target)) {
		slices_clear(&series->by[BY_DEV]);
		notes_add(&series->notes, NOTE_NO_BREAKDOWN,
			  "by_dev is left out: only a whole XDP or tc program has an interface");
	}
	if (series->by[BY_ARG].count && !series->target->arg_places) {
		slices_clear(&series->by[BY_ARG]);
		notes_add(&series->notes, NOTE_NO_BREAKDOWN, "by_arg is left out: " PROG_ARGS_RULE);
	}
	add_notes(assembly, overlaps, gone);
}

/* Costs are read before counts, so that no run is measured that was not counted. */
static int add_funcs(const struct fentry *fentry, const struct fentry_group *group,
		     struct fentry_func *first, const struct fentry_func *end,
		     struct snapshot *snapshot)
{
	size_t sites = group->arrays.sites.count;
	AUTO_FREE struct series **by_site = xcalloc(sites, sizeof(struct series *));
	struct assembly assembly = { .fentry = fentry, .arrays = &group->arrays };
	size_t next = snapshot->series.count;
	bool gone = false;
	int err;

	for (struct fentry_func *func = first; func < end; func++) {
		if (!func->target)
			continue;
		assembly.func = func;
		assembly.series = snapshot_add(snapshot, func->target, fentry->method.ops->name);
		assembly.series->error = xstrdup(func->error);
		add_readings(&assembly);
		for (__u32 cell = 0; cell < group->arrays.shards * group->arrays.lanes; cell++)
			add_cell(&assembly, cell / group->arrays.lanes, cell % group->arrays.lanes);
	}
	for (struct fentry_func *func = first; func < end; func++) {
		if (func->target)
			by_site[func->site] = &snapshot->series.items[next++];
	}
	err = store_read(&group->arrays.store,
			 &(struct store_reading){ by_site, sites, assembly.readings, NULL });
	for (struct fentry_func *func = first; !err && func < end; func++) {
		if (!func->target)
			continue;
		gone = func->tracked ? func->tracked->gone : gone;
		assembly.func = func;
		assembly.series = by_site[func->site];
		finish_series(&assembly, gone);
		throttle_weigh(&func->throttle, assembly.series);
	}
	return err;
}

int fentry_add_program_series(const struct fentry *fentry, const struct fentry_group *group,
			      struct fentry_func *first, struct snapshot *snapshot)
{
	return add_funcs(fentry, group, first, fentry_program_end(group, first), snapshot);
}

int fentry_add_series(const struct fentry *fentry, struct snapshot *snapshot)
{
	size_t first = snapshot->series.count;
	bool calls = false;
	int err = 0;

	vec_for(group, &fentry->groups)
		err = err
			      ?: add_funcs(fentry, *group, (*group)->funcs.items,
					   (*group)->funcs.items + (*group)->funcs.count, snapshot);
	for (size_t i = first; i < snapshot->series.count; i++) {
		calls |= snapshot->series.items[i].target->prog != NULL;
		vec_for(reading, &snapshot->series.items[i].readings)
			calls |= reading->tally.callees != 0;
	}
	for (size_t i = first; i < snapshot->series.count; i++)
		snapshot->series.items[i].has_self = calls;
	return err;
}
