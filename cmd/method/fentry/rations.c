// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the rationer does to a BPF program, whose functions are one unit. */
#include "method/fentry/state.h"

static struct fentry_func *func_of(struct ration *ration)
{
	return container_of(ration, struct fentry_func, ration);
}

static const struct fentry_arrays *arrays_of(struct ration *ration)
{
	return &func_of(ration)->group->arrays;
}

static void list(struct method *method, struct rations *units)
{
	fentry_for_each((struct fentry *)method, group, func)
	{
		if ((*group)->started && func->tracked && !func->tracked->gone)
			*vec_push(units) = &func->ration;
	}
}

static void refresh(struct method *method)
{
	sparse_states_fetch(&((struct fentry *)method)->sparse);
}

static struct ration *next(struct ration *ration)
{
	struct fentry_func *func = func_of(ration);

	return fentry_program_end(func->group, func) > func + 1 ? &func[1].ration : NULL;
}

static __u64 runs(struct ration *ration)
{
	return fentry_run_count(func_of(ration)->group, func_of(ration));
}

static __u64 cpu_runs(struct ration *ration, __u32 cpu)
{
	const struct fentry_state *state =
		fentry_state_at(arrays_of(ration), func_of(ration)->site, cpu);

	return state ? state->run_cnt : 0;
}

static bool has_open_runs(struct ration *ration)
{
	return fentry_has_open_runs(arrays_of(ration), func_of(ration)->site);
}

static void set_every(struct ration *ration, __u32 every)
{
	fentry_set_every(arrays_of(ration), func_of(ration)->site, every);
}

static void set_active(struct ration *ration, bool active)
{
	fentry_set_active(arrays_of(ration), func_of(ration)->site, active);
}

static int put_on(struct ration *ration)
{
	struct fentry_func *func = func_of(ration);

	return func->error ? 0 : fentry_func_attach(func->group, func);
}

static void take_off(struct ration *first)
{
	fentry_program_detach(func_of(first)->group, func_of(first));
	for (struct ration *ration = first; ration; ration = next(ration))
		fentry_forget_open_runs(arrays_of(ration), func_of(ration)->site);
}

static void weigh(struct method *method, struct ration *first)
{
	AUTO(snapshot_clear) struct snapshot unused = {};

	fentry_add_program_series((struct fentry *)method, func_of(first)->group, func_of(first),
				  &unused);
}

const struct ration_ops fentry_ration_ops = {
	list,	   refresh,    next,   runs,	 cpu_runs, has_open_runs,
	set_every, set_active, put_on, take_off, weigh,
};
