// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/fentry.h"

#include <errno.h>

#include "base/ticker.h"
#include "base/waits.h"
#include "method/fentry/state.h"
#include "method/fentry/try.h"
#include "target/prog/hook_args.h"

static char *try_target(const struct target *target)
{
	__u32 arg_count;

	return fentry_hazard(target) ?: fentry_try_target(target, &arg_count);
}

/* The cells have per_cpu and by_ret for as long as those fit; see memory.c. */
static int plan_store(struct store *store, const struct method_config *config)
{
	store->in_kernel = true;
	for_each_dimension(by)
		store->by[by] = config->by[by] && by != BY_CPU && !dimension_rule(by).at_exit &&
				!dimension_rule(by).of_code;
	store_plan(store);
	return store_report_absent(store, config);
}

static int fentry_open(struct method *method)
{
	struct fentry *self = (struct fentry *)method;
	int err;

	self->turn_fd = -1;
	err = metric_plan_open_counters(&self->plan, method->config, MODE_KERNEL,
					fentry_has_read_value);
	err = err ?: plan_store(&self->store, method->config);
	if (err)
		return err;
	method->fd = waits_open();
	if (self->plan.turn_ns)
		self->turn_fd = ticker_open(self->plan.turn_ns);
	if (method->fd < 0 || (self->plan.turn_ns && self->turn_fd < 0) ||
	    waits_add(method->fd, self->turn_fd))
		return log_err(-errno, "cannot set a timer for the counters' turns: %m");
	return method->config->budget || method->config->adapts_every
		       ? throttler_open(&self->throttler, method, &fentry_throttle_ops,
					self->plan.counters->cpu_limit)
		       : 0;
}

static void fentry_add_target(struct method *method, struct target *target)
{
	*vec_push(&((struct fentry *)method)->added) = target;
}

static int fentry_attach_added(struct method *method)
{
	struct fentry *self = (struct fentry *)method;
	struct fentry_group *group = xcalloc(1, sizeof(*group));
	int err;

	throttler_pause(&self->throttler);
	err = progs_place_args(self->added.items, self->added.count, &method->config->args)
		      ?: fentry_group_open(self, group);
	self->added.count = 0;
	if (err)
		fentry_group_free(self, group);
	else
		*vec_push(&self->groups) = group;
	return err;
}

static int fentry_start(struct method *method)
{
	struct fentry *self = (struct fentry *)method;

	self->latest_link = 0;
	fentry_refresh(self);
	vec_for(group, &self->groups) {
		if ((*group)->started)
			continue;
		(*group)->started = true;
		vec_for(func, &(*group)->funcs) {
			func->misses = (struct fentry_misses){};
			fentry_set_active(&(*group)->arrays, func->site, true);
		}
	}
	throttler_start(&self->throttler);
	return 0;
}

static void fentry_remove_target(struct method *method, const struct target *target)
{
	struct fentry *self = (struct fentry *)method;

	throttler_pause(&self->throttler);
	vec_for(group, &self->groups) {
		bool is_needed = false;

		vec_for(func, &(*group)->funcs) {
			if (func->target == target) {
				for (struct fentry_func *end = fentry_program_end(*group, func);
				     end > func;)
					fentry_func_clear(self, --end);
			}
			is_needed |= func->target != NULL;
		}
		if (!is_needed) {
			fentry_group_free(self, *group);
			vec_erase(&self->groups, group);
			return;
		}
	}
}

static int fentry_service(struct method *method)
{
	struct fentry *self = (struct fentry *)method;

	if (self->turn_fd >= 0)
		ticker_clear(self->turn_fd);
	vec_for(object, &self->objects)
		fentry_object_tend(*object);
	if (!throttler_service(&self->throttler))
		fentry_release_dropped(self);
	return 0;
}

static bool fentry_finished(const struct method *method)
{
	fentry_for_each((const struct fentry *)method, group, func)
	{
		if (fentry_is_attached(func) ||
		    (func->throttle.level.in_bursts && func->tracked && !func->tracked->gone))
			return false;
	}
	return true;
}

static void fentry_stop(struct method *method)
{
	struct fentry *self = (struct fentry *)method;

	throttler_stop(&self->throttler);
	fentry_for_each(self, group, func) fentry_set_active(&(*group)->arrays, func->site, false);
	fentry_refresh(self);
	fentry_for_each(self, group, func) fentry_detach(&func->pair);
	sparse_states_fetch(&self->sparse);
	self->stopped = true;
}

static int fentry_read(struct method *method, struct snapshot *snapshot)
{
	struct fentry *self = (struct fentry *)method;
	int err = throttler_read(&self->throttler, snapshot);

	if (!self->stopped)
		fentry_refresh(self);
	return err ?: fentry_add_series(self, snapshot);
}

static void fentry_clear(struct method *method)
{
	struct fentry *self = (struct fentry *)method;

	while (self->groups.count)
		fentry_group_free(self, self->groups.items[--self->groups.count]);
	vec_for(object, &self->objects) {
		fentry_object_clear(*object);
		free(*object);
	}
	vec_for(costs, &self->costs)
		free(*costs);
	vec_free(&self->groups);
	vec_free(&self->objects);
	vec_free(&self->costs);
	vec_free(&self->added);
	sparse_states_clear(&self->sparse);
	counters_freep(&self->switches);
	metric_plan_clear(&self->plan);
	throttler_clear(&self->throttler);
	fd_close(&self->turn_fd);
	fd_close(&method->fd);
}

const struct method_ops fentry_method = {
	.name = "fentry",
	.code = CODE_BPF,
	.abilities = ABILITY_SINGLE_RUNS | ABILITY_ANY_METRIC | ABILITY_BUDGET,
	.size = sizeof(struct fentry),
	.try_machine = fentry_try,
	.try_target = try_target,
	.open = fentry_open,
	.add_target = fentry_add_target,
	.attach = fentry_attach_added,
	.start = fentry_start,
	.remove_target = fentry_remove_target,
	.service = fentry_service,
	.finished = fentry_finished,
	.stop = fentry_stop,
	.read = fentry_read,
	.clear = fentry_clear,
};
