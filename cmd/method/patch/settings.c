// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the hook can give of all that a command may ask for, and the settings for it. */
#include <math.h>
#include <stdint.h>

#include "method/patch/state.h"
#include "target/code/registers.h"

/* A second of COMMAND's calls, or so. A running process may have little memory to spare. */
#define COMMAND_RECORD_BYTES (256U << 20)
#define PID_RECORD_BYTES (16U << 20)

/* The registers that pass arguments, in the hook's order, by DWARF's numbers. */
#ifdef __x86_64__
static const int arg_registers[] = { 5, 4, 1, 2, 8, 9 };
#else
static const int arg_registers[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
#endif

static const __u32 dimension_flags[DIMENSION_COUNT] = {
	[BY_RET] = HOOK_BY_RET,
	[BY_CALLER] = HOOK_BY_CALLER,
	[BY_ARG] = HOOK_BY_ARG,
};

/* -1 if the argument is in no such register. */
static int register_of(const struct arg_place *place)
{
	for (size_t i = 0; place->source == ARG_IN_REGISTER && i < ARRAY_SIZE(arg_registers); i++) {
		if (place->reg == register_offset(arg_registers[i]))
			return (int)i;
	}
	return -1;
}

static char *refuse_target(const struct method_config *config, const struct target *target)
{
	const struct func_plan *plan = func_plan(target);
	char *why = patch_refuse_kind(target);

	if (why)
		return why;
	for (size_t i = 0; !target->error && i < config->args.count; i++) {
		const struct arg_place *place = &plan->places.args[i];

		if (place->source != ARG_NOWHERE &&
		    (!arg_is_register(place, config->args.items[i].type) || register_of(place) < 0))
			return xasprintf(
				"it reads only numbers in registers, and an argument of %s is none",
				target->name);
	}
	return NULL;
}

static bool reads_clock(const struct method_config *config)
{
	return !metric_set_counts_only(&config->metrics) || config->by[BY_CALLER];
}

char *patch_refusal(const struct method_config *config, const struct targets *targets)
{
	const struct metric_set *metrics = &config->metrics;
	char *why = NULL;

	if (!config->child && !config->pid)
		return xstrdup("it needs a COMMAND, or the pid of one process");
	for (size_t i = 0; i < metrics->count; i++) {
		const struct metric *metric = &metrics->items[i];

		if (metric->source != METRIC_TIME && metric->source != METRIC_RUNS &&
		    (!metrics->defaulted || (int)i == config->above_metric))
			return xasprintf("it gives runs and time, and no %s", metric->name);
	}
	for_each_dimension(by) {
		if (config->by[by] && by != BY_PROCESS && !dimension_flags[by])
			return xasprintf("it has no %s", dimensions[by].keyword);
	}
	if (config->exit_mode == EXIT_MODE_FAST)
		return xstrdup("'exit fast' is the kernel's return probe");
	if (targets->count > MAX_FUNC)
		return xasprintf("it takes at most %u functions", MAX_FUNC);
	vec_for(target, targets)
		why = why ?: refuse_target(config, *target);
	return why ?: xstrdup(ticks_machine_refusal(reads_clock(config)));
}

struct hook_settings patch_settings(const struct patcher *self)
{
	const struct method_config *config = self->config;
	struct hook_settings settings = {
		.ns_per_tick = (__u64)ldexp(self->ticks.ns_per_tick, 64 - TICK_FRACTION_BITS),
		.above = -1,
		.is_traced = config->child ? -1 : 0,
		.func_count = self->patches.funcs.count,
		.arg_count = config->args.count,
		.record_size = config->args.count ? sizeof(struct hook_record)
						  : offsetof(struct hook_record, args),
	};

	for_each_dimension(by)
		settings.flags |= config->by[by] ? dimension_flags[by] : 0;
	if (metric_set_counts_only(&config->metrics))
		return settings;
	settings.flags |= HOOK_TIMES | (config->wants_tree ? HOOK_TREE : 0) |
			  (config->every > 1 ? HOOK_SKIPS : 0) |
			  (config->budget ? HOOK_SKIPS | HOOK_WEIGHS : 0);
	if (!config->traces)
		return settings;
	settings.flags |= HOOK_TRACES | (config->above_gap ? HOOK_ABOVE_GAP : 0);
	settings.record_count =
		(config->child ? COMMAND_RECORD_BYTES : PID_RECORD_BYTES) / settings.record_size;
	if (method_config_above(config) != ABOVE_NOTHING)
		settings.above =
			(__s64)fmin((double)config->above_value /
					    (config->above_gap ? self->ticks.ns_per_tick : 1),
				    0x1p62);
	return settings;
}

void patch_set_funcs(struct patcher *self)
{
	vec_for(func, &self->patches.funcs) {
		struct hook_func *shared =
			&self->memory.shared->funcs[func - self->patches.funcs.items];

		shared->reach = func->reach;
		shared->every =
			self->config->budget && self->config->every == 1 ? 0 : self->config->every;
		for (size_t i = 0; !func->target->error && i < self->config->args.count; i++)
			shared->arg_registers[i] =
				register_of(&func_plan(func->target)->places.args[i]);
	}
}

bool patch_arg_value(const struct patcher *self, __u32 func, size_t index, __u64 *word)
{
	const struct arg_place *place =
		&func_plan(self->patches.funcs.items[func].target)->places.args[index];

	*word = arg_as_type(self->config->args.items[index].type, arg_place_number(place, *word));
	return place->source != ARG_NOWHERE;
}
