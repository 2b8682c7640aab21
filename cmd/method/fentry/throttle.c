// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the throttler does to a BPF program, whose functions are one unit. */
#include "method/fentry/state.h"

static struct fentry_func *func_of(struct throttle *throttle)
{
	return container_of(throttle, struct fentry_func, throttle);
}

static const struct fentry_arrays *arrays_of(struct throttle *throttle)
{
	return &func_of(throttle)->group->arrays;
}

static void list(struct method *method, struct throttles *units)
{
	fentry_for_each((struct fentry *)method, group, func)
	{
		if ((*group)->started && func->tracked && !func->tracked->gone)
			*vec_push(units) = &func->throttle;
	}
}

static void refresh(struct method *method)
{
	sparse_states_fetch(&((struct fentry *)method)->sparse);
}

static struct throttle *next(struct throttle *throttle)
{
	struct fentry_func *func = func_of(throttle);

	return fentry_program_end(func->group, func) > func + 1 ? &func[1].throttle : NULL;
}

static __u64 runs(struct throttle *throttle)
{
	return fentry_run_count(func_of(throttle)->group, func_of(throttle));
}

static __u64 cpu_runs(struct throttle *throttle, __u32 cpu)
{
	const struct fentry_state *state =
		fentry_state_at(arrays_of(throttle), func_of(throttle)->site, cpu);

	return state ? state->run_cnt : 0;
}

static bool has_open_runs(struct throttle *throttle)
{
	return fentry_has_open_runs(arrays_of(throttle), func_of(throttle)->site);
}

static void set_every(struct throttle *throttle, __u32 every)
{
	fentry_set_every(arrays_of(throttle), func_of(throttle)->site, every);
}

static void set_active(struct throttle *throttle, bool active)
{
	fentry_set_active(arrays_of(throttle), func_of(throttle)->site, active);
}

static int put_on(struct throttle *throttle)
{
	struct fentry_func *func = func_of(throttle);

	return func->error ? 0 : fentry_func_attach(func->group, func);
}

static void take_off(struct throttle *first)
{
	fentry_program_detach(func_of(first)->group, func_of(first));
	for (struct throttle *throttle = first; throttle; throttle = next(throttle))
		fentry_forget_open_runs(arrays_of(throttle), func_of(throttle)->site);
}

static void weigh(struct method *method, struct throttle *first)
{
	AUTO(snapshot_clear) struct snapshot unused = {};

	fentry_add_program_series((struct fentry *)method, func_of(first)->group, func_of(first),
				  &unused);
}

const struct throttle_ops fentry_throttle_ops = {
	list,	   refresh,    next,   runs,	 cpu_runs, has_open_runs,
	set_every, set_active, put_on, take_off, weigh,
};
