// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Keeps all maps of a run within LIMIT_MIB. The quickest layout has a state and cells for each site
 * and CPU. What does not fit gives way, at the price of longer probes:
 *
 * - CPUs share their cells, which takes atomic additions.
 * - per_cpu and by_ret go to the store, where only what has run takes memory.
 * - The states become sparse, to the same end.
 */
#include <errno.h>
#include <sys/param.h>

#include "method/fentry/state.h"

#define MIB (1UL << 20)
#define SPREAD_CELL_BYTES (64 * MIB)
#define DENSE_STATE_BYTES (32 * MIB)
/* Those two, and the arrays that a site has at the least. */
#define ARRAY_BYTES (192 * MIB)
#define SPARSE_STATE_BYTES (128 * MIB)
/* The store keeps to 64 MiB by itself. */
#define LIMIT_MIB 384

struct usage {
	size_t cells;
	size_t states;
};

static struct usage usage_so_far(const struct fentry *fentry)
{
	struct usage used = {};

	vec_for(group, &fentry->groups) {
		const struct fentry_arrays *arrays = &(*group)->arrays;

		used.cells += arrays->cells.count * arrays->cells.stride;
		used.states += arrays->states.count * arrays->states.stride;
	}
	return used;
}

static size_t shard_bytes(const struct fentry *fentry, const struct fentry_settings *settings)
{
	return fentry_cell_size(settings) * fentry_lanes(settings) * fentry->added.count;
}

static void move_to_store(struct fentry *fentry, enum dimension by)
{
	fentry->store.by[by] = fentry->method.config->by[by];
	fentry->store.settings.dimensions |= (__u64)fentry->store.by[by] << by;
}

/* The lanes are enough for verdicts and error codes, but not for lengths or a function's results.
 */
static bool may_return_any_number(const struct fentry *fentry)
{
	vec_for(target, &fentry->added) {
		const char *type = (*target)->type ?: "";

		if (!(*target)->kind->is_program || !strcmp(type, "socket_filter") ||
		    !strcmp(type, "struct_ops"))
			return true;
	}
	return false;
}

int fentry_fit(struct fentry *fentry, struct fentry_arrays *arrays, struct fentry_object *object)
{
	const struct method_config *config = fentry->method.config;
	struct fentry_settings *settings = &object->settings;
	bool nested = fentry->added.count > 1 || fentry->groups.count;
	struct usage used = usage_so_far(fentry);
	size_t cells_left = SPREAD_CELL_BYTES - MIN(used.cells, SPREAD_CELL_BYTES);
	size_t states;
	bool sparse;
	int err;

	*settings = fentry_settings_of(config, object, nested);
	states = fentry_state_size(settings) * (fentry->added.count + CALIBRATION_SITES);
	sparse = used.states + states * settings->cpu_limit > DENSE_STATE_BYTES;
	/* A lane is claimed by an exchange. */
	if (fentry->store.settings.lacks_exchange || may_return_any_number(fentry))
		move_to_store(fentry, BY_RET);
	if (sparse || shard_bytes(fentry, settings) *
				      (config->by[BY_CPU] ? settings->cpu_limit : settings->kinds) >
			      cells_left) {
		move_to_store(fentry, BY_CPU);
		move_to_store(fentry, BY_RET);
	}
	*settings = fentry_settings_of(config, object, nested);
	arrays->shards = MIN(cells_left / shard_bytes(fentry, settings), settings->cpu_limit);
	settings->sparse = sparse;
	settings->shared = sparse || arrays->shards < settings->cpu_limit;
	if (settings->shared)
		arrays->shards = MAX(arrays->shards / settings->kinds, 1) * settings->kinds;

	states *= sparse ? settings->kinds : settings->cpu_limit;
	if (used.cells + used.states + states + arrays->shards * shard_bytes(fentry, settings) >
	    ARRAY_BYTES)
		return log_err(
			-E2BIG,
			"the probes for so many functions would pass the limit of %d MiB; select fewer programs or metrics, or use 'method stats'",
			LIMIT_MIB);
	if (!sparse)
		return 0;
	arrays->sparse = &fentry->sparse;
	err = sparse_states_open(arrays->sparse, fentry_state_size(settings), SPARSE_STATE_BYTES,
				 fentry->store.may_grow);
	return err ? log_err(err, "cannot make the probes' maps: %s; select fewer programs",
			     strerror(-err))
		   : 0;
}
