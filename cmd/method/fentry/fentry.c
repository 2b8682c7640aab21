// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/fentry.h"

#include <errno.h>

#include "base/ticker.h"
#include "host/signals.h"
#include "method/fentry/state.h"
#include "method/fentry/try.h"

static struct fentry_probe *fentry_of(const struct probe *probe)
{
	return container_of(probe, struct fentry_probe, probe);
}

static int fentry_start(struct probe *base)
{
	struct fentry_probe *probe = fentry_of(base);

	fentry_watch_refresh(probe);
	vec_for(watch, &probe->watches) {
		watch->misses = (struct fentry_misses){};
		fentry_set_active(&probe->kernel, watch->site, true);
	}
	return 0;
}

static int fentry_service(struct probe *base)
{
	struct fentry_probe *probe = fentry_of(base);

	if (base->fd >= 0)
		ticker_clear(base->fd);
	fentry_kernel_tend(&probe->kernel);
	fentry_watch_release(probe);
	return 0;
}

static bool fentry_finished(const struct probe *base)
{
	vec_for(watch, &fentry_of(base)->watches) {
		if (fentry_is_attached(watch))
			return false;
	}
	return true;
}

static void fentry_stop(struct probe *base)
{
	struct fentry_probe *probe = fentry_of(base);

	vec_for(watch, &probe->watches)
		fentry_set_active(&probe->kernel, watch->site, false);
	fentry_watch_refresh(probe);
	fentry_watch_last_look(probe);
	probe->stopped = true;
}

static int fentry_read(struct probe *base, struct snapshot *snapshot)
{
	struct fentry_probe *probe = fentry_of(base);

	if (!probe->stopped)
		fentry_watch_refresh(probe);
	fentry_add_series(probe, snapshot);
	return 0;
}

static void fentry_free(struct probe *base)
{
	struct fentry_probe *probe = fentry_of(base);

	fentry_watch_clear(probe);
	fentry_kernel_clear(&probe->kernel);
	vec_for(costs, &probe->costs)
		free(*costs);
	vec_free(&probe->costs);
	fd_close(&base->fd);
	free(probe);
}

/*
 * Watching for context switches takes two more reads, which the packet paths are spared: they run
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
static bool needs_guard(const struct probe_config *config, const struct fentry_counters *counters,
			size_t targets)
{
	return counters->metrics->count || metric_set_find(&config->metrics, "cpu_time") >= 0 ||
	       (targets > 1 && !metric_set_counts_only(&config->metrics));
}

static struct fentry_shape shape_of(const struct fentry_target *target, bool guard)
{
	/* The kernel gives an empty entry function one argument, none, or all five. */
	bool odd_entry = target->arg_count > 1 && target->arg_count < 5;

	return (struct fentry_shape){
		.subprog = target->target->kind == TARGET_SUBPROG || odd_entry,
		.guard = guard && may_lose_cpu(target_prog(target->target)->type),
		.arg_count = target->arg_count,
	};
}

static int calibrate(struct fentry_probe *probe, struct fentry_watch *watch)
{
	struct fentry_costs *costs;

	vec_for(known, &probe->costs) {
		const struct fentry_shape *shape = &(*known)->shape;

		if (shape->subprog == watch->shape.subprog && shape->guard == watch->shape.guard &&
		    shape->arg_count == watch->shape.arg_count) {
			watch->costs = *known;
			return 0;
		}
	}
	costs = xcalloc(1, sizeof(*costs));
	costs->shape = watch->shape;
	watch->costs = *vec_push(&probe->costs) = costs;
	return fentry_calibrate(&probe->kernel, costs);
}

static int report_uncalibrated(const struct fentry_probe *probe)
{
	const struct fentry_settings *settings = &probe->kernel.settings;

	vec_for(costs, &probe->costs) {
		for (__u32 i = 0; i < settings->value_count; i++) {
			if (!(*costs)->in[CONTEXT_BOUND].baseline[i].done ||
			    !(*costs)->in[CONTEXT_MIGRATABLE].baseline[i].done)
				return probe_step_down(
					probe->config, "cannot count %s: " FENTRY_PMU_TAKEN,
					probe->config->metrics.items[settings->metrics[i]].name);
		}
	}
	return 0;
}

static void describe_site(const struct fentry_probe *probe, const struct fentry_watch *watch)
{
	const struct prog_func *func = target_prog_func(watch->target);
	struct fentry_site *site = fentry_site_at(&probe->kernel, watch->site);

	site->target = watch->target->index;
	site->ret_mask = func->ret_size ? ~0ULL >> (64 - 8 * func->ret_size) : 0;
	site->ret_sign = func->ret_signed ? site->ret_mask ^ site->ret_mask >> 1 : 0;
	if (watch->costs)
		fentry_set_costs(&probe->kernel, watch->site, watch->costs->in);
	if (watch->funcs)
		fentry_ask_context(&probe->kernel, watch->site);
}

/* A program's subprograms follow its entry function in the list, and run in the same context. */
static void group_by_program(struct fentry_probe *probe)
{
	struct fentry_watch *first = NULL;

	vec_for(watch, &probe->watches) {
		if (!first || first->target->kind != TARGET_PROG ||
		    first->target->id != watch->target->id)
			first = watch;
		watch->context_site = first->site;
		first->funcs += probe->kernel.migration_offset != 0;
	}
}

static int attach_all(struct fentry_probe *probe, size_t *attached)
{
	const struct fentry_watch *failed = NULL;

	vec_for(watch, &probe->watches) {
		int err = signals_stop_pending() ? -EINTR : fentry_watch_attach(probe, watch);

		describe_site(probe, watch);
		*attached += !err;
		if (err)
			watch->error = fentry_explain(target_prog(watch->target), err);
		if (err && !failed)
			failed = watch;
	}
	if (!failed)
		return 0;
	if (*attached + 1 < probe->watches.count)
		return probe_step_down(probe->config, "cannot probe %s and %zu more: %s",
				       failed->target->name, probe->watches.count - *attached - 1,
				       failed->error);
	return probe_step_down(probe->config, "cannot probe %s: %s", failed->target->name,
			       failed->error);
}

static int start_turns(struct fentry_probe *probe)
{
	__u64 turn_ns = probe->kernel.counters->turn_ns;
	int fd;

	if (!turn_ns)
		return 0;
	fd = ticker_open(turn_ns);
	if (fd < 0)
		return log_err(fd, "cannot set a timer for the counters' turns: %s", strerror(-fd));
	probe->probe.fd = fd;
	return 0;
}

int fentry_probe_open(const struct probe_config *config, struct fentry_counters *counters,
		      const struct fentry_target *targets, size_t count, struct probes *probes,
		      size_t *attached)
{
	static const struct probe_ops ops = {
		.read = fentry_read,
		.start = fentry_start,
		.service = fentry_service,
		.finished = fentry_finished,
		.stop = fentry_stop,
		.free = fentry_free,
	};
	struct fentry_probe *probe = xcalloc(1, sizeof(*probe));
	bool guard = false;
	int err;

	probe->probe = (struct probe){ .ops = &ops, .fd = -1 };
	probe->config = config;
	*vec_push(probes) = &probe->probe;
	for (size_t i = 0; i < count; i++) {
		*vec_push(&probe->watches) = (struct fentry_watch){
			.target = targets[i].target,
			.site = SITE_FIRST_TARGET + i,
			.shape = shape_of(&targets[i], needs_guard(config, counters, count)),
			.pair = FENTRY_DETACHED,
		};
		guard |= probe->watches.items[i].shape.guard;
	}
	*attached = 0;
	err = fentry_kernel_open(&probe->kernel, config, counters, count, guard);
	group_by_program(probe);
	vec_for(watch, &probe->watches) {
		if (!err && !config->raw && probe->kernel.settings.value_count)
			err = calibrate(probe, watch);
	}
	return err ?: report_uncalibrated(probe) ?: attach_all(probe, attached) ?: start_turns(probe);
}
