/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds the state of a site on this CPU. With many CPUs and programs an array of them all would be
 * too large, so the states are then sparse: in a hash map, which gets each at its first run.
 */
#pragma once

#include "fentry/maps.h"

static __always_inline __u32 own_state_key(__u32 cpu)
{
	return PATCHED(PATCH_FIRST_STATE) + cpu;
}

/* `func` counts sites from this probe's own. */
static __always_inline __u32 state_key(__u32 func, __u32 cpu)
{
	return own_state_key(cpu) + func * PATCHED(PATCH_CPU_LIMIT);
}

/* It gets the cells that fentry_shard_of() gives its CPU. */
static __noinline void add_state(__u32 func, __u32 cpu)
{
	__u32 index = PATCHED(PATCH_SITE) + func;
	__u32 kinds = settings.kinds;
	const struct fentry_site *site = element(&sites, index);
	const void *template = element(&templates, index * kinds + kind_of_cpu[cpu % HYBRID_CPUS]);
	__u32 key = state_key(func, cpu);
	struct fentry_state *state;

	if (!site || !template || bpf_map_update_elem(&states, &key, template, BPF_NOEXIST))
		return;
	state = element(&states, key);
	if (!state)
		return;
	state->first_cell += cpu % site->shard_rows * kinds * site->lanes;
	state->spare_cell -= cpu % site->shard_rows * kinds;
}

static __always_inline struct fentry_state *sparse_state(__u32 func, __u32 cpu)
{
	struct fentry_state *state = element(&states, state_key(func, cpu));

	if (state)
		return state;
	add_state(func, cpu);
	return element(&states, state_key(func, cpu));
}

/* The state for a run that begins, or NULL. */
static __always_inline struct fentry_state *state_at_entry(unsigned int with, __u32 cpu)
{
	struct fentry_state *state;
	struct fentry_site *site;

	if (!(with & WITH_SPARSE))
		return element(&states, own_state_key(cpu));
	site = element(&sites, PATCHED(PATCH_SITE));
	if (!site || !site->active)
		return NULL;
	state = sparse_state(0, cpu);
	if (!state)
		atomic_add(&site->stateless_runs, 1);
	return state;
}

/* User space cannot switch a sparse state off, so that is left to its site. */
static __always_inline bool site_is_active(unsigned int with)
{
	const struct fentry_site *site =
		with & WITH_SPARSE ? element(&sites, PATCHED(PATCH_SITE)) : NULL;

	return !site || site->active;
}

/* Nor can it change a sparse state's threshold. */
static __always_inline __u64 threshold_of(unsigned int with, const struct fentry_state *state)
{
	const struct fentry_site *site =
		with & WITH_SPARSE ? element(&sites, PATCHED(PATCH_SITE)) : NULL;

	return site ? site->threshold : state->threshold;
}
