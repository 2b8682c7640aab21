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
		if (!(*group)->started || !func->tracked || func->tracked->gone)
			continue;
		*vec_push(units) = &func->throttle;
		for (struct fentry_func *later = fentry_program_end(*group, func); --later > func;)
			later[-1].throttle.next = &later->throttle;
	}
}

static void refresh(struct method *method, struct governor_input *input)
{
	(void)input;
	sparse_states_fetch(&((struct fentry *)method)->sparse);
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

static void take_off(const struct throttles *units)
{
	vec_for(first, units) {
		fentry_program_detach(func_of(*first)->group, func_of(*first));
		for_each_throttle(throttle, *first)
			fentry_forget_open_runs(arrays_of(throttle), func_of(throttle)->site);
	}
}

static int put_on(struct method *method, const struct throttles *units, const struct burst *burst)
{
	int err = 0;

	(void)method, (void)burst;
	for_each_throttle(throttle, units->items[0]) {
		struct fentry_func *func = func_of(throttle);

		err = err || func->error ? err : fentry_func_attach(func->group, func);
	}
	return err;
}

static int weigh(struct method *method, const struct throttles *units)
{
	AUTO(snapshot_clear) struct snapshot unused = {};
	int err = 0;

	vec_for(first, units)
		err = err
			      ?: fentry_add_program_series((struct fentry *)method,
							   func_of(*first)->group, func_of(*first),
							   &unused);
	return err;
}

const struct throttle_ops fentry_throttle_ops = {
	.list = list,
	.refresh = refresh,
	.runs = runs,
	.cpu_runs = cpu_runs,
	.set_every = set_every,
	.has_open_runs = has_open_runs,
	.set_active = set_active,
	.put_on = put_on,
	.take_off = take_off,
	.weigh = weigh,
};
