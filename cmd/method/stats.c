// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/stats.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/caps.h"
#include "method/baseline.h"
#include "method/empty.h"
#include "method/plan.h"
#include "method/tracker.h"

#define CALIBRATION_BATCHES 41
#define RUNS_IN_A_BATCH 200

struct counted {
	struct tracked *tracked;
	struct prog_totals first;
	bool traced;
};

struct stats {
	struct method method;
	int fd;
	__u64 enabled_ns; /* CLOCK_BOOTTIME */
	struct metric_plan plan;
	struct calibration overhead;
	VEC(struct counted) progs;
	size_t started; /* the first so many of them */
	__u32 latest_link; /* up to which other tracers have been looked for */
};

char *stats_enable(int *fd)
{
	int err = bpf_enable_stats(BPF_STATS_RUN_TIME);
	char sysctl[8];

	*fd = err < 0 ? -1 : err;
	if (err >= 0 ||
	    (!file_read_line(sysctl, sizeof(sysctl), "/proc/sys/kernel/bpf_stats_enabled") &&
	     !strcmp(sysctl, "1")))
		return NULL;
	if (err == -EPERM && !caps_have(NEED_SYS_ADMIN))
		return xstrdup(
			"switching run-time statistics on needs CAP_SYS_ADMIN; run as root, or set kernel.bpf_stats_enabled to 1");
	if (err == -EINVAL)
		return xstrdup("this kernel has no BPF_ENABLE_STATS; use Linux 5.8 or later");
	return xasprintf(
		"the kernel refuses to switch run-time statistics on (%s); set kernel.bpf_stats_enabled to 1",
		strerror(-err));
}

char *stats_try(void)
{
	AUTO_CLOSE int fd = -1;

	return stats_enable(&fd);
}

static char *stats_try_target(const struct target *target)
{
	if (target->kind->is_program)
		return NULL;
	return xstrdup(
		"the kernel keeps no statistics for a subprogram; use 'method sample' or fentry");
}

static int calibrate(struct calibration *calibration)
{
	AUTO_CLOSE int fd =
		empty_load(&(struct empty_shape){ .type = BPF_PROG_TYPE_SOCKET_FILTER });
	double means[CALIBRATION_BATCHES];
	struct prog_totals before = {};

	for (size_t i = 0; i < ARRAY_SIZE(means); i++) {
		struct prog_totals after = {};
		int err = fd < 0 ? fd : empty_run(fd, RUNS_IN_A_BATCH, NULL) ?: prog_read_totals(fd, &after);

		if (err || after.runs == before.runs)
			return err ?: -ENODATA;
		means[i] = (double)(after.time_ns - before.time_ns) /
			   (double)(after.runs - before.runs);
		before = after;
	}
	*calibration = baseline_of(means, ARRAY_SIZE(means));
	return 0;
}

static int stats_open(struct method *method)
{
	struct stats *self = (struct stats *)method;
	struct metric_set *metrics = &method->config->metrics;
	AUTO_FREE char *why = stats_enable(&self->fd);
	int err;

	if (why)
		return log_err(-EPERM, "%s", why);
	self->enabled_ns = method->config->stats_since_ns ?: clock_read_ns(CLOCK_BOOTTIME);
	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source != METRIC_TIME &&
		    metrics->items[i].source != METRIC_RUNS)
			self->plan.missing[i] =
				xstrdup("stats gives only runs and time; this needs fentry");
	}
	err = metric_plan_settle(&self->plan, method->config, NULL);
	if (err || method->config->raw || metric_set_counts_only(metrics))
		return err;
	err = calibrate(&self->overhead);
	if (err)
		return log_err(err,
			       "cannot calibrate with an empty program: %s; 'raw' goes without",
			       strerror(-err));
	return 0;
}

static void stats_add_target(struct method *method, struct target *target)
{
	/* A program that COMMAND loads may go from idle to gone between two looks. */
	enum hold hold = target->late ? HOLD_ALWAYS : HOLD_WHILE_BUSY;

	vec_push(&((struct stats *)method)->progs)->tracked =
		tracker_add(method->config->tracker, target->id, target, hold);
}

static void stats_remove_target(struct method *method, const struct target *target)
{
	struct stats *self = (struct stats *)method;

	vec_for(counted, &self->progs) {
		if (counted->tracked->target != target)
			continue;
		tracker_remove(method->config->tracker, counted->tracked);
		self->started -= counted < self->progs.items + self->started;
		vec_erase(&self->progs, counted);
		return;
	}
}

static int stats_service(struct method *method)
{
	struct stats *self = (struct stats *)method;
	AUTO(prog_links_clear) struct prog_links links = {};

	prog_links_add_new(&links, &self->latest_link);
	vec_for(link, &links) {
		vec_for(counted, &self->progs)
			counted->traced |=
				prog_link_traces(link, counted->tracked->target, true) &&
				!tracker_is_probed(method->config->tracker, link->target_id);
	}
	return 0;
}

static int stats_start(struct method *method)
{
	struct stats *self = (struct stats *)method;

	self->latest_link = 0;
	stats_service(method);
	for (; self->started < self->progs.count; self->started++) {
		struct counted *counted = &self->progs.items[self->started];
		int err = tracked_look(counted->tracked);

		if (err)
			return err;
		/*
		 * All runs of a program that was loaded since statistics came on are in its counts.
		 */
		if (!method->config->follows ||
		    target_prog(counted->tracked->target)->loaded_ns < self->enabled_ns)
			counted->first = counted->tracked->totals;
	}
	return 0;
}

static bool stats_finished(const struct method *method)
{
	vec_for(counted, &((const struct stats *)method)->progs) {
		if (!counted->tracked->gone)
			return false;
	}
	return true;
}

static void stats_stop(struct method *method)
{
	stats_service(method);
}

static void add_notes(const struct counted *counted, struct series *series)
{
	const struct tracked *tracked = counted->tracked;
	__u64 skipped = tracked->totals.skipped - counted->first.skipped;

	if (tracked->gone)
		notes_add(&series->notes, NOTE_UNLOADED, "it was unloaded during the run%s",
			  tracked->ended_unseen ? "; the runs of its last second may be missing"
						: "");
	if (counted->traced)
		notes_add(&series->notes, NOTE_DISTURBED, PROG_TRACED_NOTE);
	if (skipped)
		notes_add(
			&series->notes, NOTE_SKIPPED,
			"the kernel skipped runs of it that would have nested; they are not counted");
	if (target_prog(tracked->target)->type != BPF_PROG_TYPE_EXT)
		return;
	series->error = xstrdup("the kernel keeps no statistics for an freplace program");
	notes_add(
		&series->notes, NOTE_BILLED_TO_CALLER,
		"its runs and time are in those of the program that it extends; only fentry tells them apart");
}

static int stats_read(struct method *method, struct snapshot *snapshot)
{
	struct stats *self = (struct stats *)method;

	stats_service(method);
	vec_for(counted, &self->progs) {
		const struct tracked *tracked = counted->tracked;
		struct series *series = snapshot_add(snapshot, tracked->target, method->ops->name);

		series->run_cnt = tracked->totals.runs - counted->first.runs;
		add_notes(counted, series);
		/* It is found again if it is still there. */
		if (counted->traced && method->config->shows_only_intervals) {
			counted->traced = false;
			self->latest_link = 0;
		}
		for (size_t i = 0; i < self->plan.count; i++) {
			struct reading *reading = metric_plan_add_reading(&self->plan, i, series);

			if (!reading || reading->metric->source != METRIC_TIME)
				continue;
			reading->tally.count = series->run_cnt;
			reading->tally.sum = tracked->totals.time_ns - counted->first.time_ns;
			reading->overhead = self->overhead;
		}
	}
	return 0;
}

static void stats_clear(struct method *method)
{
	struct stats *self = (struct stats *)method;

	while (self->progs.count)
		tracker_remove(method->config->tracker,
			       self->progs.items[--self->progs.count].tracked);
	vec_free(&self->progs);
	metric_plan_clear(&self->plan);
	fd_close(&self->fd);
}

const struct method_ops stats_method = {
	.name = "stats",
	.code = CODE_BPF,
	.fallback = "measured by stats",
	.size = sizeof(struct stats),
	.try_machine = stats_try,
	.try_target = stats_try_target,
	.open = stats_open,
	.add_target = stats_add_target,
	.start = stats_start,
	.remove_target = stats_remove_target,
	.service = stats_service,
	.finished = stats_finished,
	.stop = stats_stop,
	.read = stats_read,
	.clear = stats_clear,
};
