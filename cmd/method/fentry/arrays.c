// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/arrays.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>
#include <sys/mman.h>

static void *element(const struct fentry_array *array, size_t index)
{
	return array->base + index * array->stride;
}

/* One thread drives calibration, so its sites need one set of cells each. */
static __u32 first_cell(const struct fentry_arrays *arrays, __u32 site, __u32 shard)
{
	if (site < arrays->first_target)
		return site * arrays->lanes;
	return (arrays->first_target + (site - arrays->first_target) * arrays->shards + shard) *
	       arrays->lanes;
}

static bool has_shard_for_each_cpu(const struct fentry_arrays *arrays)
{
	return !arrays->object->settings.shared;
}

size_t fentry_shard_kind(const struct fentry_arrays *arrays, __u32 shard)
{
	const struct counters *counters = arrays->object->plan->counters;

	return has_shard_for_each_cpu(arrays) ? counters_kind_of(counters, shard)
					      : shard % counters->kinds;
}

/*
 * A site has a slot in `states` for each CPU, or where those are templates, for each kind of core.
 */
static __u32 slot_count(const struct fentry_arrays *arrays)
{
	return arrays->sparse ? arrays->object->settings.kinds : arrays->object->settings.cpu_limit;
}

static struct fentry_state *slot_at(const struct fentry_arrays *arrays, __u32 site, __u32 slot)
{
	return element(&arrays->states, (size_t)site * slot_count(arrays) + slot);
}

static __u32 slot_kind(const struct fentry_arrays *arrays, __u32 slot)
{
	return arrays->sparse ? slot : counters_kind_of(arrays->object->plan->counters, slot);
}

/* A template has its kind's first shard, from which add_state() goes on in the same way. */
static __u32 fentry_shard_of(const struct fentry_arrays *arrays, __u32 slot)
{
	__u32 kinds = arrays->object->settings.kinds;

	if (arrays->sparse || has_shard_for_each_cpu(arrays))
		return slot;
	return slot_kind(arrays, slot) + slot % (arrays->shards / kinds) * kinds;
}

static void prepare_memory(const struct fentry_arrays *arrays, __u32 every)
{
	__u32 shard_rows = arrays->shards / arrays->object->settings.kinds;

	for (size_t i = 0; i < arrays->cells.count; i++) {
		struct fentry_cell *cell = element(&arrays->cells, i);

		for (__u32 value = 0; value < arrays->object->settings.value_count; value++)
			cell->tallies[value].min = ~0ULL;
	}
	for (__u32 site = 0; site < arrays->sites.count; site++) {
		struct fentry_site *shared = fentry_site_at(arrays, site);
		bool calibrates = site < arrays->first_target;

		shared->active = calibrates;
		shared->shard_rows = calibrates ? 1 : shard_rows;
		shared->lanes = arrays->lanes;
		fentry_set_every(arrays, site, calibrates ? 1 : every);
		for (__u32 slot = 0; slot < slot_count(arrays); slot++) {
			struct fentry_state *state = slot_at(arrays, site, slot);

			state->calibrating = calibrates;
			state->active = calibrates || arrays->sparse;
			state->first_cell = first_cell(arrays, site, fentry_shard_of(arrays, slot));
			state->spare_cell = arrays->cells.count - 1 - fentry_shard_of(arrays, slot);
		}
	}
}

static int create_array(struct fentry_array *array, const char *name, size_t stride, size_t count)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	void *base;

	array->stride = stride;
	array->count = count;
	array->fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), stride, count, &options);
	if (array->fd < 0)
		return array->fd;
	base = mmap(NULL, stride * count, PROT_READ | PROT_WRITE, MAP_SHARED, array->fd, 0);
	if (base == MAP_FAILED) {
		int err = -errno;

		fd_close(&array->fd);
		return err;
	}
	array->base = base;
	return 0;
}

__u32 fentry_lanes(const struct fentry_settings *settings)
{
	return settings->by_ret ? FENTRY_RET_LANES + 1 : 1;
}

int fentry_arrays_create(struct fentry_arrays *arrays, size_t targets, __u32 every)
{
	const struct fentry_settings *settings = &arrays->object->settings;
	/* These take the runs that are measured only for their callers' sake. */
	size_t spare_cells = settings->nested && settings->sampled ? arrays->shards : 0;
	size_t sites = arrays->first_target + targets;
	size_t cells;
	int err;

	arrays->lanes = fentry_lanes(settings);
	if (arrays->sparse) {
		arrays->first_key = arrays->sparse->next_key;
		arrays->sparse->next_key += sites * settings->cpu_limit;
	}
	cells = (arrays->first_target + targets * arrays->shards) * arrays->lanes + spare_cells;
	err = create_array(&arrays->cells, "cells", fentry_cell_size(settings), cells);
	err = err
		      ?: create_array(&arrays->states, "states", fentry_state_size(settings),
				      sites * slot_count(arrays));
	err = err ?: create_array(&arrays->sites, "sites", sizeof(struct fentry_site), sites);
	if (!err && arrays->object->store->by[BY_ARG])
		err = create_array(&arrays->args, "site_args", sizeof(struct fentry_arg),
				   sites * settings->cpu_limit);
	arrays->store = *arrays->object->store;
	arrays->store.targets = sites;
	arrays->store.metrics = settings->value_count;
	arrays->store.cpus = settings->cpu_limit;
	err = err ?: store_create(&arrays->store);
	if (err == -ENOMEM || err == -E2BIG)
		return log_err(
			err,
			"cannot load the probes, whose results take %zu MiB: %s; select fewer programs, or leave out per_cpu and by_ret",
			cells * arrays->cells.stride >> 20, strerror(-err));
	if (err)
		return log_err(err, "cannot make the probes' maps: %s; check ulimit -n",
			       strerror(-err));
	prepare_memory(arrays, every);
	return 0;
}

static void clear_array(struct fentry_array *array)
{
	if (!array->base)
		return;
	munmap(array->base, array->stride * array->count);
	fd_close(&array->fd);
}

void fentry_arrays_clear(struct fentry_arrays *arrays)
{
	if (arrays->sparse && arrays->sites.base)
		sparse_states_delete(arrays->sparse, arrays->first_key,
				     arrays->sites.count * arrays->object->settings.cpu_limit);
	clear_array(&arrays->states);
	clear_array(&arrays->cells);
	clear_array(&arrays->sites);
	clear_array(&arrays->args);
	store_clear(&arrays->store);
}

__u32 fentry_state_key(const struct fentry_arrays *arrays, __u32 site, __u32 cpu)
{
	return arrays->first_key + site * arrays->object->settings.cpu_limit + cpu;
}

const struct fentry_state *fentry_state_at(const struct fentry_arrays *arrays, __u32 site,
					   __u32 cpu)
{
	if (arrays->sparse)
		return sparse_states_find(arrays->sparse, fentry_state_key(arrays, site, cpu));
	return slot_at(arrays, site, cpu);
}

struct fentry_site *fentry_site_at(const struct fentry_arrays *arrays, __u32 site)
{
	return element(&arrays->sites, site);
}

struct fentry_cell *fentry_cell_at(const struct fentry_arrays *arrays, __u32 site, __u32 shard,
				   __u32 lane)
{
	return element(&arrays->cells, first_cell(arrays, site, shard) + lane);
}

void fentry_set_arg(const struct fentry_arrays *arrays, __u32 site, const struct arg_places *places)
{
	size_t cpus = arrays->object->settings.cpu_limit;

	for (size_t cpu = 0; cpu < cpus; cpu++)
		((struct fentry_arg *)element(&arrays->args, site * cpus + cpu))->places = *places;
}

void fentry_set_active(const struct fentry_arrays *arrays, __u32 site, bool active)
{
	__atomic_store_n(&fentry_site_at(arrays, site)->active, active, __ATOMIC_RELEASE);
	for (__u32 slot = 0; !arrays->sparse && slot < slot_count(arrays); slot++)
		__atomic_store_n(&slot_at(arrays, site, slot)->active, active, __ATOMIC_RELEASE);
}

void fentry_set_every(const struct fentry_arrays *arrays, __u32 site, __u32 every)
{
	fentry_site_at(arrays, site)->threshold = FENTRY_ALWAYS / every;
	for (__u32 slot = 0; slot < slot_count(arrays); slot++)
		slot_at(arrays, site, slot)->threshold = FENTRY_ALWAYS / every;
}

static __u32 open_runs(const volatile struct fentry_state *state)
{
	__u32 open = 0;

	for (int slot = 0; state && slot < FENTRY_FRAMES; slot++)
		open += state->keys[slot] != 0;
	return open;
}

bool fentry_has_open_runs(const struct fentry_arrays *arrays, __u32 site)
{
	for (__u32 cpu = 0; !arrays->sparse && cpu < slot_count(arrays); cpu++) {
		if (open_runs(slot_at(arrays, site, cpu)))
			return true;
	}
	return false;
}

static void forget_frames(struct fentry_state *state)
{
	state->lost[LOSS_NO_EXIT] += open_runs(state);
	memset(state->keys, 0, sizeof(state->keys));
}

void fentry_forget_open_runs(const struct fentry_arrays *arrays, __u32 site)
{
	AUTO_FREE struct fentry_state *copy = xcalloc(1, arrays->states.stride);

	for (__u32 cpu = 0; cpu < arrays->object->settings.cpu_limit; cpu++) {
		__u32 key = fentry_state_key(arrays, site, cpu);

		if (!arrays->sparse) {
			forget_frames(slot_at(arrays, site, cpu));
		} else if (!bpf_map_lookup_elem(arrays->sparse->fd, &key, copy) &&
			   open_runs(copy)) {
			forget_frames(copy);
			bpf_map_update_elem(arrays->sparse->fd, &key, copy, BPF_EXIST);
		}
	}
}

struct calibration fentry_min_baseline(const struct fentry_object *object,
				       const struct fentry_overheads *costs, __u32 value)
{
	struct calibration least = {};

	for (size_t kind = 0; kind < object->settings.kinds; kind++) {
		const struct calibration *own = &costs->on[kind].baseline[value];

		if (!counters_exist_on(object->plan->counters, object->settings.metrics[value],
				       kind))
			continue;
		if (!own->done)
			return *own;
		least = (struct calibration){ true,
					      least.done ? fmin(least.per_run, own->per_run)
							 : own->per_run,
					      fmax(least.spread, own->spread) };
	}
	return least;
}

__u64 fentry_excess(const struct fentry_object *object, const struct fentry_overheads *costs,
		    size_t kind, __u32 value)
{
	return llround(fmax(costs->on[kind].baseline[value].per_run -
				    fentry_min_baseline(object, costs, value).per_run,
			    0));
}

static struct fentry_cost cost_on(const struct fentry_object *object,
				  const struct fentry_overheads *costs, size_t kind)
{
	struct fentry_cost cost = {};

	for (__u32 i = 0; i < object->settings.value_count; i++) {
		cost.baseline[i] = llround(costs->on[kind].baseline[i].per_run);
		cost.whole[i] = llround(costs->on[kind].whole[i].per_run);
		cost.excess[i] = fentry_excess(object, costs, kind, i);
	}
	return cost;
}

void fentry_set_costs(const struct fentry_arrays *arrays, __u32 site,
		      const struct fentry_overheads in[CONTEXT_COUNT])
{
	for (__u32 slot = 0; slot < slot_count(arrays); slot++) {
		struct fentry_state *state = slot_at(arrays, site, slot);
		size_t kind = slot_kind(arrays, slot);

		state->cost = cost_on(arrays->object, &in[CONTEXT_BOUND], kind);
		state->migratable = cost_on(arrays->object, &in[CONTEXT_MIGRATABLE], kind);
	}
}

void fentry_ask_context(const struct fentry_arrays *arrays, __u32 site)
{
	for (__u32 slot = 0; slot < slot_count(arrays); slot++)
		slot_at(arrays, site, slot)->spilled = FENTRY_FIRST_RUN;
}
