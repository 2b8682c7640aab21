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

static void prepare_memory(const struct fentry_arrays *arrays, __u32 every)
{
	for (size_t i = 0; i < arrays->cells.count; i++) {
		struct fentry_cell *cell = element(&arrays->cells, i);

		for (__u32 value = 0; value < arrays->kernel->settings.value_count; value++)
			cell->tallies[value].min = ~0ULL;
	}
	for (__u32 site = 0; site < arrays->sites.count; site++) {
		for (__u32 cpu = 0; cpu < arrays->kernel->settings.cpu_limit; cpu++) {
			struct fentry_state *state = fentry_state_at(arrays, site, cpu);

			state->calibrating = state->active = site < arrays->first_target;
			state->threshold = FENTRY_ALWAYS / (state->calibrating ? 1 : every);
			state->first_cell = first_cell(arrays, site, cpu % arrays->shards);
			state->spare_cell = arrays->cells.count - 1 - cpu % arrays->shards;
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
	const struct fentry_settings *settings = &arrays->kernel->settings;
	/* These take the runs that are measured only for their callers' sake. */
	size_t spare_cells = settings->nested && settings->sampled ? arrays->shards : 0;
	size_t sites = arrays->first_target + targets;
	size_t cells;
	int err;

	arrays->lanes = fentry_lanes(settings);
	cells = (arrays->first_target + targets * arrays->shards) * arrays->lanes + spare_cells;
	err = create_array(&arrays->cells, "cells", fentry_cell_size(settings), cells);
	err = err
		      ?: create_array(&arrays->states, "states", fentry_state_size(settings),
				      sites * settings->cpu_limit);
	err = err ?: create_array(&arrays->sites, "sites", sizeof(struct fentry_site), sites);
	arrays->store = *arrays->kernel->store;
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
	clear_array(&arrays->states);
	clear_array(&arrays->cells);
	clear_array(&arrays->sites);
	store_clear(&arrays->store);
}

struct fentry_state *fentry_state_at(const struct fentry_arrays *arrays, __u32 site, __u32 cpu)
{
	return element(&arrays->states, (size_t)site * arrays->kernel->settings.cpu_limit + cpu);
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

void fentry_set_active(const struct fentry_arrays *arrays, __u32 site, bool active)
{
	for (__u32 cpu = 0; cpu < arrays->kernel->settings.cpu_limit; cpu++)
		__atomic_store_n(&fentry_state_at(arrays, site, cpu)->active, active,
				 __ATOMIC_RELEASE);
}

void fentry_set_costs(const struct fentry_arrays *arrays, __u32 site,
		      const struct fentry_overhead in[CONTEXT_COUNT])
{
	struct fentry_site *shared = fentry_site_at(arrays, site);

	for (__u32 cpu = 0; cpu < arrays->kernel->settings.cpu_limit; cpu++) {
		struct fentry_state *state = fentry_state_at(arrays, site, cpu);

		for (__u32 i = 0; i < arrays->kernel->settings.value_count; i++) {
			state->baseline[i] = llround(in[CONTEXT_BOUND].baseline[i].per_run);
			state->whole[i] = llround(in[CONTEXT_BOUND].whole[i].per_run);
			shared->migratable_baseline[i] =
				llround(in[CONTEXT_MIGRATABLE].baseline[i].per_run);
			shared->migratable_whole[i] =
				llround(in[CONTEXT_MIGRATABLE].whole[i].per_run);
		}
	}
}

void fentry_ask_context(const struct fentry_arrays *arrays, __u32 site)
{
	for (__u32 cpu = 0; cpu < arrays->kernel->settings.cpu_limit; cpu++)
		fentry_state_at(arrays, site, cpu)->spilled = FENTRY_FIRST_RUN;
}
