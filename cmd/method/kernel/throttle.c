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

static int put_on(struct throttle *throttle)
{
	return kfunc_attach(func_of(throttle));
}

static void take_off(struct throttle *throttle)
{
	struct probed_kfunc *func = func_of(throttle);

	kfunc_detach(func);
	kfunc_site(func)->epoch++;
	func->given_up = unended(func);
}

static void weigh(struct method *method, struct throttle *throttle)
{
	AUTO(snapshot_clear) struct snapshot unused = {};

	kernel_probes_add_series((struct kernel_probes *)method, func_of(throttle), &unused);
}

const struct throttle_ops kernel_throttle_ops = {
	list,	   NULL,       NULL,   runs,	 cpu_runs, has_open_runs,
	set_every, set_active, put_on, take_off, weigh,
};
