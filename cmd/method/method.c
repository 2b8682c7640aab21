// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/method.h"

#include <errno.h>

#include "cli/grammar.h"

#define CMDS_ADAPTING_EVERY \
	(BIT(CMD_PROG_PROFILE) | BIT(CMD_KERNEL_PROFILE) | BIT(CMD_TOP) | BIT(CMD_SERVE))

void method_config_init(struct method_config *config, const struct args *args, struct child *child)
{
	*config = (struct method_config){
		.metrics = args->metrics,
		.method = args->command == CMD_SERVE ? args->method : args->method ?: args->func_method,
		.exit_mode = args->exit_mode,
		.every = args->every ?: 1,
		.raw = args->view.raw,
		.strict = args->strict,
		.stack = args->stack,
		.wants_self = args->command != CMD_SERVE,
		.shows_only_intervals = args->command == CMD_TOP,
		.pid = args->pid,
		.child = args->pid || args->pid_all ? NULL : child,
		.traces = args->command == CMD_UPROBE_TRACE || args->command == CMD_KERNEL_TRACE ||
			  args->command == CMD_PROG_TRACE,
		.trace_fd = -1,
		.above_metric = metric_set_find(&args->metrics, args->above_metric),
		.above_gap = args->above_gap,
		.above_value = args->above_value,
		.args = args->call_args,
		.details_fd = -1,
		.within_fd = -1,
	};
	config->adapts_every = BIT(args->command) & CMDS_ADAPTING_EVERY && !args->every &&
			       !args->budget && !metric_set_counts_only(&args->metrics);
	memcpy(config->by, args->view.by, sizeof(config->by));
}

bool method_config_needs_ends(const struct method_config *config)
{
	bool needs_end = !metric_set_counts_only(&config->metrics);

	for_each_dimension(by)
		needs_end |= config->by[by] && dimension_rule(by).at_exit;
	return needs_end;
}

__u32 method_config_above(const struct method_config *config)
{
	if (config->above_metric >= 0)
		return config->above_metric;
	return config->above_gap ? ABOVE_GAP : ABOVE_NOTHING;
}

int step_down(const struct method_config *config, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list list;

	va_start(list, format);
	text = xvasprintf(format, list);
	va_end(list);
	if (config->strict)
		return log_err(-ECANCELED, "--strict allows no step down: %s", text);
	log_warn("%s", text);
	return 0;
}

int method_open(const struct method_ops *ops, struct method_config *config, struct method **out)
{
	AUTO(method_freep) struct method *method = xcalloc(1, ops->size);
	int err;

	*method = (struct method){ .ops = ops, .config = config, .fd = -1 };
	err = method_call(method, open);
	if (!err)
		*out = take_ptr(method);
	return err;
}

int method_open_on(const struct method_ops *ops, struct method_config *config,
		   const struct targets *targets, struct method **out)
{
	AUTO(method_freep) struct method *method = NULL;
	int err = method_open(ops, config, &method);

	if (err)
		return err;
	vec_for(target, targets)
		ops->add_target(method, *target);
	err = method_call(method, attach);
	if (!err)
		*out = take_ptr(method);
	return err;
}

void method_free(struct method *method)
{
	if (method->ops->clear)
		method->ops->clear(method);
	free(method);
}
