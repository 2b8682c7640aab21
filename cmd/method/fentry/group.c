// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sets up the targets that were added together: their arrays, their calibration and their probes.
 */
#include <errno.h>
#include <sys/param.h>

#include "host/signals.h"
#include "method/fentry/state.h"
#include "method/fentry/try.h"

/*
 * Checking for context switches takes two more reads, which the packet paths are spared: they run
 * with softirqs off, but for a filter on a local socket. An freplace program is taken to extend one
 * of them.
 */
static bool may_lose_cpu(enum bpf_prog_type type)
{
	static const enum bpf_prog_type never[] = {
		BPF_PROG_TYPE_XDP,	     BPF_PROG_TYPE_SCHED_CLS,	  BPF_PROG_TYPE_SCHED_ACT,
		BPF_PROG_TYPE_SOCKET_FILTER, BPF_PROG_TYPE_LWT_IN,	  BPF_PROG_TYPE_LWT_OUT,
		BPF_PROG_TYPE_LWT_XMIT,	     BPF_PROG_TYPE_LWT_SEG6LOCAL, BPF_PROG_TYPE_PERF_EVENT,
		BPF_PROG_TYPE_EXT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(never); i++) {
		if (type == never[i])
			return false;
	}
	return true;
}

/* A context switch spoils the counters, and what callers learn about their callees. */
static bool needs_guard(const struct fentry_object *object)
{
	return object->settings.counter_count || object->settings.nested ||
	       metric_set_find(object->plan->metrics, "cpu_time") >= 0;
}

static struct fentry_shape shape_of(const struct fentry_object *object, const struct target *target)
{
	__u32 arg_count = 0;

	free(fentry_try_target(target, &arg_count));
	return (struct fentry_shape){
		.object = object,
		/* The kernel gives an empty entry function one argument, none, or all five. */
		.subprog = !target->kind->is_program || (arg_count > 1 && arg_count < 5),
		.guard = needs_guard(object) && may_lose_cpu(target_prog(target)->type),
		.arg_count = arg_count,
	};
}

/* Finds the programs for the group's settings, or loads them. */
static int choose_object(struct fentry *fentry, struct fentry_arrays *arrays)
{
	struct fentry_object wanted = { .plan = &fentry->plan, .store = &fentry->store };
	int err = fentry_fit(fentry, arrays, &wanted);

	if (err)
		return err;
	vec_for(object, &fentry->objects) {
		if ((*object)->settings.nested == wanted.settings.nested &&
		    (*object)->settings.sparse == wanted.settings.sparse &&
		    (*object)->settings.shared == wanted.settings.shared) {
			arrays->object = *object;
			return 0;
		}
	}
	err = fentry_object_load(&wanted, fentry->method.config,
				 fentry->objects.count ? fentry->objects.items[0] : NULL);
	if (err)
		fentry_object_clear(&wanted);
	else
		arrays->object = *vec_push(&fentry->objects) = xmemdup(&wanted, sizeof(wanted));
	return err;
}

static int add_switches(struct fentry *fentry, struct fentry_object *object)
{
	struct metric_set set = {};
	int err;

	metric_set_ensure(&set, "context_switches");
	err = fentry->switches ? 0 : counters_open(&set, MODE_KERNEL, true, &fentry->switches);
	return err ?: fentry_object_install_switches(object, fentry->switches);
}

static const struct fentry_costs *find_costs(const struct fentry *fentry,
					     const struct fentry_shape *shape)
{
	vec_for(known, &fentry->costs) {
		const struct fentry_shape *other = &(*known)->shape;

		if (other->object == shape->object && other->subprog == shape->subprog &&
		    other->guard == shape->guard && other->arg_count == shape->arg_count)
			return *known;
	}
	return NULL;
}

static bool corrects(const struct fentry *fentry, const struct fentry_group *group)
{
	return !fentry->method.config->raw && group->arrays.object->settings.value_count;
}

static bool needs_price(const struct fentry *fentry, const struct fentry_group *group)
{
	const struct method_config *config = fentry->method.config;

	return (config->budget || config->adapts_every) && !group->arrays.object->price.counting_ns;
}

static int add_funcs(struct fentry *fentry, struct fentry_group *group)
{
	bool guard = false;

	vec_for(target, &fentry->added) {
		struct fentry_shape shape = shape_of(group->arrays.object, *target);

		*vec_push(&group->funcs) = (struct fentry_func){
			.target = *target,
			.group = group,
			.shape = shape,
			.pair = FENTRY_DETACHED,
			.throttle = { (*target)->name, &group->arrays.object->price,
				      .level.every = fentry->method.config->every }
		};
		guard |= shape.guard;
		if ((corrects(fentry, group) && !find_costs(fentry, &shape)) ||
		    needs_price(fentry, group))
			group->arrays.first_target = CALIBRATION_SITES;
	}
	return guard ? add_switches(fentry, group->arrays.object) : 0;
}

/* A program's subprograms follow its entry function in the list, and run in the same context. */
static void number_sites(const struct fentry *fentry, struct fentry_group *group)
{
	struct fentry_func *first = NULL;

	vec_for(func, &group->funcs) {
		bool same_program = first && first->target->id == func->target->id;

		func->site = group->arrays.first_target + (func - group->funcs.items);
		if (!same_program)
			func->tracked = tracker_add(fentry->method.config->tracker,
						    func->target->id, func->target, HOLD_NEVER);
		if (!same_program || !first->target->kind->is_program)
			first = func;
		func->context_site = first->site;
		first->funcs += group->arrays.object->migration_offset != 0;
	}
}

static int report_uncalibrated(const struct fentry *fentry, const struct fentry_costs *costs)
{
	const struct fentry_settings *settings = &costs->shape.object->settings;

	for (__u32 i = 0; i < settings->value_count; i++) {
		if (!fentry_min_baseline(costs->shape.object, &costs->in[CONTEXT_BOUND], i).done ||
		    !fentry_min_baseline(costs->shape.object, &costs->in[CONTEXT_MIGRATABLE], i)
			     .done)
			return step_down(fentry->method.config,
					 "cannot count %s: " FENTRY_PMU_TAKEN,
					 fentry->plan.metrics->items[settings->metrics[i]].name);
	}
	return 0;
}

static int calibrate(struct fentry *fentry, struct fentry_group *group)
{
	size_t known = fentry->costs.count;

	vec_for(func, &group->funcs) {
		struct fentry_costs costs = { .shape = func->shape };
		int err;

		func->costs = find_costs(fentry, &func->shape);
		if (func->costs)
			continue;
		err = fentry_calibrate(&group->arrays, &costs,
				       needs_price(fentry, group) ? &group->arrays.object->price
								  : NULL);
		if (err)
			return err;
		func->costs = *vec_push(&fentry->costs) = xmemdup(&costs, sizeof(costs));
	}
	return known < fentry->costs.count ? report_uncalibrated(fentry, fentry->costs.items[known])
					   : 0;
}

static void describe_site(const struct fentry_group *group, const struct fentry_func *func)
{
	const struct prog_func *code = target_prog_func(func->target);
	struct fentry_site *site = fentry_site_at(&group->arrays, func->site);

	site->target = func->target->index;
	site->ret_mask = code->ret_size ? ~0ULL >> (64 - 8 * code->ret_size) : 0;
	site->ret_sign = code->ret_signed ? site->ret_mask ^ site->ret_mask >> 1 : 0;
	if (func->target->arg_places)
		fentry_set_arg(&group->arrays, func->site, func->target->arg_places);
	if (func->costs)
		fentry_set_costs(&group->arrays, func->site, func->costs->in);
	if (func->funcs)
		fentry_ask_context(&group->arrays, func->site);
}

static int attach_all(const struct fentry *fentry, struct fentry_group *group)
{
	const struct fentry_func *first = NULL;
	AUTO_FREE char *others = NULL;
	size_t failed = 0;

	vec_for(func, &group->funcs) {
		int err = signals_stop_pending() ? -EINTR : fentry_func_attach(group, func);

		describe_site(group, func);
		if (!err)
			continue;
		func->error = fentry_explain(target_prog(func->target), err);
		first = first ?: func;
		failed++;
	}
	if (!first)
		return 0;
	others = failed > 1 ? xasprintf(" and %zu more", failed - 1) : NULL;
	return step_down(fentry->method.config, "cannot probe %s%s: %s", first->target->name,
			 others ?: "", first->error);
}

int fentry_group_open(struct fentry *fentry, struct fentry_group *group)
{
	int err = choose_object(fentry, &group->arrays) ?: add_funcs(fentry, group);

	err = err
		      ?: fentry_arrays_create(&group->arrays, group->funcs.count,
					      fentry->method.config->every);
	if (err)
		return err;
	number_sites(fentry, group);
	err = corrects(fentry, group) ? calibrate(fentry, group) : 0;
	if (!err && needs_price(fentry, group))
		err = fentry_find_price(&group->arrays, &group->arrays.object->price);
	return err ?: attach_all(fentry, group);
}

void fentry_func_clear(const struct fentry *fentry, struct fentry_func *func)
{
	fentry_detach(&func->pair);
	if (func->tracked)
		tracker_remove(fentry->method.config->tracker, func->tracked);
	notes_clear(&func->notes);
	free(func->error);
	throttle_clear(&func->throttle);
	*func = (struct fentry_func){ .pair = FENTRY_DETACHED };
}

void fentry_group_free(const struct fentry *fentry, struct fentry_group *group)
{
	for (size_t i = group->funcs.count; i--;)
		fentry_func_clear(fentry, &group->funcs.items[i]);
	vec_free(&group->funcs);
	fentry_arrays_clear(&group->arrays);
	free(group);
}
