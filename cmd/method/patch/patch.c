// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* User functions, measured by a hook that jumps lead to, in the target's own memory. */
#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "method/patch/hook_code.h"
#include "method/patch/state.h"

/* The hook cannot wake anybody. */
#define RECORDS_PERIOD_NS (20 * NS_PER_MS)
#define CALIBRATION_PERIOD_NS NS_PER_S

static int plan(struct patcher *self, const struct targets *targets)
{
	const struct method_config *config = self->config;

	if (self->is_planned)
		return 0;
	self->is_planned = true;
	return patches_plan(&self->patches, targets,
			    (struct patch_needs){
				    .exits = method_config_needs_ends(config),
				    .keys = config->by[BY_ARG] || config->by[BY_CALLER],
				    .pid = config->pid,
			    });
}

static char *refusal(const struct method_config *config, const struct targets *targets)
{
	return patch_refusal(config, targets) ?: injector_refusal(config->pid, config->child);
}

static const char *why_uprobes_are_better(const struct method_config *config)
{
	if (!config->child)
		return "a running process is patched only on request";
	if (config->stack)
		return "it copies no stack";
	if (config->by[BY_CALLER])
		return "it cannot tell apart two libraries that are loaded at one address in turn";
	return config->budget ? "counting every call may cost more than the budget" : NULL;
}

static char *patch_try_first(struct method *method, const struct targets *targets)
{
	struct patcher *self = (struct patcher *)method;
	const struct method_config *config = self->config;
	char *why = xstrdup(why_uprobes_are_better(config))
			    ?: refusal(config, targets) ?: injector_risk(config->child);
	bool has_patch = false;

	if (why)
		return why;
	if (plan(self, targets))
		return xstrdup(log_last_error());
	vec_for(func, &self->patches.funcs) {
		const struct target *target = func->target;

		if (target->named && (func->error || func->count_only))
			return xasprintf("%s: %s", target->name, func->error ?: func->count_only);
		has_patch |= !func->error && !target->error;
	}
	return has_patch ? NULL : xstrdup("none of the functions can be patched");
}

static __u64 fixed_point(double ticks)
{
	return (__u64)llround(ldexp(ticks, TICK_FRACTION_BITS));
}

static void calibrate(struct patcher *self)
{
	struct hook_costs *costs = &self->memory.shared->costs;

	self->costs = patch_calibrate(&self->calibrator);
	self->calibrated_ns = clock_now_ns();
	if (self->config->raw)
		return;
	costs->window = fixed_point(self->costs.window.per_run);
	costs->timed_hit = fixed_point(self->costs.timed / 2);
	costs->untimed_hit = fixed_point(self->costs.untimed / 2);
}

static int patch_attach(struct method *method)
{
	struct patcher *self = (struct patcher *)method;
	AUTO_FREE char *why = self->is_planned ? NULL : refusal(self->config, &self->targets);
	int err;

	if (why)
		return log_err(-EOPNOTSUPP, "cannot use method patch: %s; use 'method uprobe'",
			       why);
	ticks_open(&self->ticks);
	err = plan(self, &self->targets) ?: hook_memory_open(&self->memory, patch_settings(self));
	err = err ?: patch_calibrator_open(&self->calibrator, patcher_settings(self));
	if (err)
		return err;
	patch_set_funcs(self);
	if (patcher_settings(self)->flags & HOOK_TREE)
		self->retired_tree.metric =
			&self->config->metrics
				 .items[metric_set_find(&self->config->metrics, "time")];
	calibrate(self);
	self->overhead = (struct calibration){
		.done = !self->config->raw,
		.per_run = patcher_ns(self, (__s64)self->memory.shared->costs.window),
		/* A single reading is off by up to a step of the counter. */
		.spread = fmax(self->costs.window.spread, 1) * self->ticks.ns_per_tick,
	};
	hooked_open(&self->processes, &self->memory,
		    self->config->child ? self->config->child->pid : self->config->pid);
	return 0;
}

static int patch_start(struct method *method)
{
	struct patcher *self = (struct patcher *)method;
	const struct hook_header *hook = self->memory.hook;

	vec_for(file, &self->patches.files)
		*vec_push(&self->files) =
			(struct injected_file){ (*file)->binary, (*file)->plan, &(*file)->points };
	self->injection = (struct injection){
		.files = self->files.items,
		.file_count = self->files.count,
		.hook = (const __u8 *)hook,
		.hook_size = hook_code_size,
		.shared_fd = self->memory.fd,
		.shared_size = hook->settings.shared_size,
		.state_size = hook->settings.state_size,
		.reads_clock = hook->settings.flags & HOOK_READS_CLOCK,
		.child = self->config->child,
		.pid = self->config->pid,
	};
	memcpy(self->injection.stubs, hook->stubs, sizeof(hook->stubs));
	if (self->config->budget)
		patch_budget_start(self);
	return injector_start(&self->injection, &self->injector);
}

static int patch_service(struct method *method)
{
	struct patcher *self = (struct patcher *)method;

	if (method->fd >= 0)
		ticker_clear(method->fd);
	if (!self->injector || self->is_stopped)
		return 0;
	if (!self->budget && clock_now_ns() >= self->calibrated_ns + CALIBRATION_PERIOD_NS)
		calibrate(self);
	patch_retire(self);
	patch_budget_service(self);
	return injector_service(self->injector);
}

static void patch_stop(struct method *method)
{
	struct patcher *self = (struct patcher *)method;

	if (self->injector && !self->is_stopped)
		injector_stop(self->injector);
	self->is_stopped = true;
}

static void patch_clear(struct method *method)
{
	struct patcher *self = (struct patcher *)method;

	if (self->injector)
		injector_free(self->injector);
	if (self->budget)
		patch_budget_free(self->budget);
	cell_sums_clear(&self->retired);
	call_tree_clear(&self->retired_tree);
	hooked_clear(&self->processes);
	patch_calibrator_clear(&self->calibrator);
	hook_memory_clear(&self->memory);
	ticks_clear(&self->ticks);
	patches_clear(&self->patches);
	vec_free(&self->files);
	vec_free(&self->targets);
	fd_close(&method->fd);
}

static int patch_open(struct method *method)
{
	((struct patcher *)method)->config = method->config;
	if (!method->config->traces)
		return 0;
	method->fd = ticker_open(RECORDS_PERIOD_NS);
	if (method->fd < 0)
		return log_err(method->fd, "cannot set a timer: %s", strerror(-method->fd));
	return 0;
}

static void patch_add_target(struct method *method, struct target *target)
{
	*vec_push(&((struct patcher *)method)->targets) = target;
}

const struct method_ops patch_method = {
	.name = "patch",
	.code = CODE_USER,
	.abilities = ABILITY_SINGLE_RUNS | ABILITY_ANY_METRIC | ABILITY_BUDGET | ABILITY_NO_BPF,
	.size = sizeof(struct patcher),
	.needs_exits = method_config_needs_ends,
	.records = &patch_record_ops,
	.open = patch_open,
	.try_first = patch_try_first,
	.add_target = patch_add_target,
	.attach = patch_attach,
	.start = patch_start,
	.service = patch_service,
	.stop = patch_stop,
	.read = patch_read,
	.clear = patch_clear,
};
