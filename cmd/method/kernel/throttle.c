// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the throttler does to a kernel function, which is a unit by itself. */
#include "method/kernel/state.h"

static struct probed_kfunc *func_of(struct throttle *throttle)
{
	return container_of(throttle, struct probed_kfunc, throttle);
}

static void list(struct method *method, struct throttles *units)
{
	vec_for(func, &((struct kernel_probes *)method)->funcs) {
		if (func->target && !func->error)
			*vec_push(units) = &func->throttle;
	}
}

static __u64 runs(struct throttle *throttle)
{
	return kfunc_totals(func_of(throttle)).runs;
}

static __u64 cpu_runs(struct throttle *throttle, __u32 cpu)
{
	return kfunc_counts(func_of(throttle), cpu)->runs;
}

static __u64 unended(const struct probed_kfunc *func)
{
	struct kernel_counts totals = kfunc_totals(func);

	return growth(totals.closed, totals.opened);
}

static bool has_open_runs(struct throttle *throttle)
{
	return unended(func_of(throttle)) > func_of(throttle)->given_up;
}

static void set_every(struct throttle *throttle, __u32 every)
{
	kfunc_site(func_of(throttle))->threshold = FENTRY_ALWAYS / every;
}

static void set_active(struct throttle *throttle, bool active)
{
	__atomic_store_n(&kfunc_site(func_of(throttle))->active, active, __ATOMIC_SEQ_CST);
}

static int put_on(struct method *method, const struct throttles *units, const struct burst *burst)
{
	(void)method, (void)burst;
	return kfunc_attach(func_of(units->items[0]));
}

static void take_off(const struct throttles *units)
{
	vec_for(unit, units) {
		struct probed_kfunc *func = func_of(*unit);

		kfunc_detach(func);
		kfunc_site(func)->epoch++;
		if (has_open_runs(*unit))
			kfunc_free_slots(func);
		func->given_up = unended(func);
	}
}

static int weigh(struct method *method, const struct throttles *units)
{
	AUTO(snapshot_clear) struct snapshot unused = {};
	struct indices funcs = {};
	int err;

	vec_for(unit, units)
		*vec_push(&funcs) = func_of(*unit)->index;
	err = kernel_probes_add_series((struct kernel_probes *)method, &funcs, &unused);
	vec_free(&funcs);
	return err;
}

const struct throttle_ops kernel_throttle_ops = {
	.list = list,
	.runs = runs,
	.cpu_runs = cpu_runs,
	.set_every = set_every,
	.has_open_runs = has_open_runs,
	.set_active = set_active,
	.put_on = put_on,
	.take_off = take_off,
	.weigh = weigh,
};
