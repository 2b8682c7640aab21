// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the rationer does to a kernel function, which is a unit by itself. */
#include "method/kernel/state.h"

static struct probed_kfunc *func_of(struct ration *ration)
{
	return container_of(ration, struct probed_kfunc, ration);
}

static void list(struct method *method, struct rations *units)
{
	vec_for(func, &((struct kernel_probes *)method)->funcs) {
		if (func->target && !func->error)
			*vec_push(units) = &func->ration;
	}
}

static __u64 runs(struct ration *ration)
{
	return kfunc_totals(func_of(ration)).runs;
}

static __u64 cpu_runs(struct ration *ration, __u32 cpu)
{
	return kfunc_counts(func_of(ration), cpu)->runs;
}

static __u64 unended(const struct probed_kfunc *func)
{
	struct kernel_counts totals = kfunc_totals(func);

	return growth(totals.closed, totals.opened);
}

static bool has_open_runs(struct ration *ration)
{
	return unended(func_of(ration)) > func_of(ration)->given_up;
}

static void set_every(struct ration *ration, __u32 every)
{
	kfunc_site(func_of(ration))->threshold = FENTRY_ALWAYS / every;
}

static void set_active(struct ration *ration, bool active)
{
	__atomic_store_n(&kfunc_site(func_of(ration))->active, active, __ATOMIC_SEQ_CST);
}

static int put_on(struct ration *ration)
{
	return kfunc_attach(func_of(ration));
}

static void take_off(struct ration *ration)
{
	struct probed_kfunc *func = func_of(ration);

	kfunc_detach(func);
	kfunc_site(func)->epoch++;
	func->given_up = unended(func);
}

static void weigh(struct method *method, struct ration *ration)
{
	AUTO(snapshot_clear) struct snapshot unused = {};

	kernel_probes_add_series((struct kernel_probes *)method, func_of(ration), &unused);
}

const struct ration_ops kernel_ration_ops = {
	list,	   NULL,       NULL,   runs,	 cpu_runs, has_open_runs,
	set_every, set_active, put_on, take_off, weigh,
};
