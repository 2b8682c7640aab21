// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/method.h"

#include <errno.h>

#include "base/clock.h"

void probe_config_init(struct probe_config *config, const struct args *args, struct child *child)
{
	*config = (struct probe_config){
		.metrics = args->metrics,
		.method = args->method,
		.exit_mode = args->exit_mode,
		.every = args->every ?: 1,
		.raw = args->view.raw,
		.strict = args->strict,
		.pid = args->pid,
		.child = args->pid || args->pid_all ? NULL : child,
		.trace_fd = -1,
		.above_metric = metric_set_find(&args->metrics, args->above_metric),
		.above_value = args->above_value,
		.within_fd = -1,
	};
	memcpy(config->by, args->view.by, sizeof(config->by));
}

int probe_step_down(const struct probe_config *config, const char *format, ...)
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

int probes_start(struct probes *probes)
{
	vec_for(probe, probes) {
		int err = (*probe)->ops->start ? (*probe)->ops->start(*probe) : 0;

		if (err)
			return err;
	}
	probes->started_ns = clock_now_ns();
	return 0;
}

int probes_service(struct probes *probes)
{
	vec_for(probe, probes) {
		int err = (*probe)->ops->service ? (*probe)->ops->service(*probe) : 0;

		if (err)
			return err;
	}
	return 0;
}

bool probes_finished(const struct probes *probes)
{
	bool finished = false;

	vec_for(probe, probes) {
		if (!(*probe)->ops->finished)
			continue;
		if (!(*probe)->ops->finished(*probe))
			return false;
		finished = true;
	}
	return finished;
}

void probes_stop(struct probes *probes)
{
	if (probes->stopped_ns)
		return;
	probes->stopped_ns = clock_now_ns();
	vec_for(probe, probes) {
		if ((*probe)->ops->stop)
			(*probe)->ops->stop(*probe);
	}
}

int probes_read(struct probes *probes, struct snapshot *snapshot)
{
	snapshot->taken_ns = clock_read_ns(CLOCK_REALTIME);
	snapshot->elapsed_ns = (probes->stopped_ns ?: clock_now_ns()) - probes->started_ns;
	vec_for(probe, probes) {
		int err = (*probe)->ops->read(*probe, snapshot);

		if (err)
			return err;
	}
	return 0;
}

void probes_clear(struct probes *probes)
{
	vec_for(probe, probes)
		(*probe)->ops->free(*probe);
	vec_free(probes);
}
