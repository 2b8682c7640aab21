// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Puts the very probes that measure the targets on a kernel function that does nothing, and on its
 * caller. A test run of any fentry program makes that call.
 */
#include <bpf/bpf.h>
#include <math.h>

#include "base/clock.h"
#include "host/cpus.h"
#include "method/baseline.h"
#include "method/kernel/state.h"

#define TIMED_RUNS 200

/* How the empty function is probed. */
enum trial {
	TRIAL_BARE,
	TRIAL_COUNTED,
	TRIAL_MEASURED,
	TRIALS,
};

struct findings {
	struct calibration readings[KERNEL_CALIBRATION_FUNCS][METRIC_SLOTS];
};

struct calibrator {
	struct kernel_probes *self;
	struct probed_kfunc *calibration_funcs;
	struct findings found[TRIALS][CORE_KINDS];
	double run_ns[TRIALS]; /* of a test run, while the caller is not measured */
};

static int run_once(const struct calibrator *calibrator)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return bpf_prog_test_run_opts(
		calibrator->calibration_funcs[KERNEL_EMPTY_CALLER].prog_fds[END_ENTRY], &options);
}

/* A call that is only counted costs more inside a measured one, as few calls are. */
static int time_alone(struct calibrator *calibrator, enum trial trial)
{
	struct probed_kfunc *caller = &calibrator->calibration_funcs[KERNEL_EMPTY_CALLER];
	double times[TIMED_RUNS];
	int err = 0;

	kfunc_site(caller)->active = false;
	for (size_t run = 0; !err && run < TIMED_RUNS; run++) {
		__u64 start_ns = clock_now_ns();

		err = run_once(calibrator);
		times[run] = (double)(clock_now_ns() - start_ns);
	}
	kfunc_site(caller)->active = true;
	if (!err)
		calibrator->run_ns[trial] = baseline_of(times, TIMED_RUNS).per_run;
	return err;
}

static int run_and_read(void *context, double *readings)
{
	const struct calibrator *calibrator = context;
	int err = run_once(calibrator);

	for (size_t site = 0; site < KERNEL_CALIBRATION_FUNCS; site++) {
		volatile __u64 *latest =
			kfunc_counts(&calibrator->calibration_funcs[site], sched_getcpu())->latest;

		for (size_t i = 0; i < METRIC_SLOTS; i++) {
			if (kernel_probes_read(calibrator->self, i) && latest[i] != ~0ULL)
				readings[site * METRIC_SLOTS + i] = (double)latest[i];
			latest[i] = ~0ULL;
		}
	}
	return err;
}

static void take_turns(void *calibrator)
{
	kernel_probes_take_turns(((struct calibrator *)calibrator)->self);
}

static int run_trial(struct calibrator *calibrator, size_t kind, struct findings *found)
{
	const struct kernel_probes *self = calibrator->self;
	struct calibration results[KERNEL_CALIBRATION_FUNCS * METRIC_SLOTS] = {};
	struct baseline_trial trial = { .count = ARRAY_SIZE(results),
					.turn_ns = self->plan.turn_ns,
					.run = run_and_read,
					.take_turns = take_turns,
					.context = calibrator };
	int err;

	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (kernel_probes_read(self, i) && counters_exist_on(self->plan.counters, i, kind))
			trial.awaited |= 1ULL << ((size_t)KERNEL_EMPTY_CALLER * METRIC_SLOTS + i);
	}
	err = baselines_measure(&trial, results);
	memcpy(found->readings, results, sizeof(results));
	return err;
}

/* The readings are kept by CPU, so it stays on one. */
static int run_on_each_kind(struct calibrator *calibrator, enum trial trial)
{
	struct metric_plan *plan = &calibrator->self->plan;
	struct affinity allowed = affinity_get();
	int err = 0;

	for (size_t kind = 0; !err && kind < plan->counters->kinds; kind++) {
		metric_plan_move_to(plan, kind);
		affinity_pin(sched_getcpu());
		err = run_trial(calibrator, kind, &calibrator->found[trial][kind]);
		affinity_set(&allowed);
	}
	return err ?: time_alone(calibrator, trial);
}

static int put_on(struct probed_kfunc *calibration_func, const char *name)
{
	int id = libbpf_find_vmlinux_btf_id(name, BPF_TRACE_FENTRY);
	struct kernel_func code = { .btf_id = id };

	code.ret = (struct arg_place){ .source = ARG_CONSTANT, .size = sizeof(__u64) };
	for (size_t i = 0; i < ARG_SLOTS; i++)
		code.places.args[i] = code.ret;
	kfunc_site(calibration_func)->active = true;
	return id < 0 ? id : kfunc_load(calibration_func, &code) ?: kfunc_attach(calibration_func);
}

static int run_trials(struct calibrator *calibrator)
{
	struct probed_kfunc *empty = &calibrator->calibration_funcs[KERNEL_EMPTY];
	int err = put_on(&calibrator->calibration_funcs[KERNEL_EMPTY_CALLER], EMPTY_CALLER)
			  ?: run_on_each_kind(calibrator, TRIAL_BARE);

	err = err ?: put_on(empty, EMPTY_FUNCTION) ?: run_on_each_kind(calibrator, TRIAL_MEASURED);
	kfunc_site(empty)->threshold = 0;
	return err ?: run_on_each_kind(calibrator, TRIAL_COUNTED);
}

/* What the probes of one call add to its caller's reading. */
static __u64 added_by(const struct calibrator *calibrator, enum trial trial, size_t kind,
		      size_t metric)
{
	return llround(
		fmax(calibrator->found[trial][kind].readings[KERNEL_EMPTY_CALLER][metric].per_run -
			     calibrator->found[TRIAL_BARE][kind]
				     .readings[KERNEL_EMPTY_CALLER][metric]
				     .per_run,
		     0));
}

/* Rows show the baseline of the fastest kind of core. The probes take off the others' excess. */
static void publish_metric(const struct calibrator *calibrator, size_t metric)
{
	struct kernel_probes *self = calibrator->self;
	struct calibration *least = &self->baselines[metric];
	const struct findings *found = calibrator->found[TRIAL_MEASURED];

	for (size_t kind = 0; kind < self->plan.counters->kinds; kind++) {
		const struct calibration *own = &found[kind].readings[KERNEL_EMPTY][metric];

		if (own->done && (!least->done || own->per_run < least->per_run))
			*least = *own;
	}
	self->skel->bss->baseline[metric] = llround(least->per_run);
	for (size_t kind = 0; kind < self->plan.counters->kinds; kind++) {
		const struct calibration *own = &found[kind].readings[KERNEL_EMPTY][metric];
		struct kernel_costs *costs = &self->skel->bss->costs[kind];

		costs->excess[metric] = own->done ? llround(own->per_run - least->per_run) : 0;
		costs->measured[metric] = added_by(calibrator, TRIAL_MEASURED, kind, metric);
		costs->counted[metric] = added_by(calibrator, TRIAL_COUNTED, kind, metric);
	}
}

int kernel_probes_calibrate(struct kernel_probes *self)
{
	struct calibrator calibrator = { self, .calibration_funcs =
						       &self->funcs.items[self->target_count] };
	int err = run_trials(&calibrator);
	double counted_ns = calibrator.run_ns[TRIAL_COUNTED];

	for (size_t i = 0; i < KERNEL_CALIBRATION_FUNCS; i++)
		kfunc_unload(&calibrator.calibration_funcs[i]);
	if (err)
		return log_err(err,
			       "cannot calibrate with " EMPTY_FUNCTION
			       ": %s; 'raw every 1' goes without",
			       strerror(-err));
	for (size_t i = 0; !self->method.config->raw && i < METRIC_SLOTS; i++)
		publish_metric(&calibrator, i);
	self->price = (struct price){ fmax(counted_ns - calibrator.run_ns[TRIAL_BARE], 1),
				      fmax(calibrator.run_ns[TRIAL_MEASURED] - counted_ns, 0) };
	log_debug("the probes take %.0f ns to count a call, and %.0f more to measure it",
		  self->price.counting_ns, self->price.measuring_ns);
	return 0;
}
