// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/trace_log.h"

#include <errno.h>

#include "perf/liveness.h"

#define MAX_WARNINGS 10

struct trace_log {
	const struct engine *engine;
	size_t warnings;
	__u32 measured; /* bit i: the probes read metric i in some run */
};

int trace_find_columns(const struct engine *engine, __u32 *shown)
{
	const struct snapshot *snapshot = &engine->now;
	const struct metric_set *metrics = &engine->config.metrics;
	const struct series *first = snapshot->series.items;
	const char *above_gap = NULL;
	__u32 measured = 0;

	vec_for(series, &snapshot->series) {
		const char *failure = series_failure(series);

		if (failure && engine->args->strict)
			return log_err(-ENODATA, "--strict allows no gap: %s: %s",
				       series->target->name, failure);
		vec_for(reading, &series->readings) {
			int index = metric_set_find(metrics, reading->metric->name);

			*shown |= 1U << index;
			measured |= (__u32)(!failure && !reading->error) << index;
			if (index == engine->config.above_metric && reading->error)
				above_gap = reading->error;
		}
	}
	if (!first)
		return log_err(-ENODATA, "nothing could be traced: there is no target");
	if (!measured)
		return log_err(-ENODATA, "nothing could be traced: %s: %s", first->target->name,
			       series_failure(first) ?: first->readings.items->error);
	if (engine->config.above_metric >= 0 && !(measured >> engine->config.above_metric & 1))
		return log_err(-ENODATA, "'above' needs %s, which cannot be measured: %s",
			       engine->args->above_metric,
			       above_gap ?: "see 'bpfprof metric list'");
	return 0;
}

static void warn(struct trace_log *self, const struct target *target, const char *text)
{
	if (self->warnings++ < MAX_WARNINGS)
		log_warn("%s: %s", target->name, text);
}

static void report_series(struct trace_log *self, const struct series *series)
{
	const struct target *target = series->target;

	if (series_failure(series)) {
		AUTO_FREE char *text = xasprintf("not traced: %s", series_failure(series));

		warn(self, target, text);
		return;
	}
	if (!series->run_cnt && !target->named)
		return;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		AUTO_FREE char *text = xasprintf("%llu of its runs have no record (%s)",
						 series->lost[loss], loss_name(loss));

		if (series->lost[loss])
			warn(self, target, text);
	}
	vec_for(note, &target->notes)
		warn(self, target, note->text);
	vec_for(note, &series->notes)
		warn(self, target, note->text);
}

/* The runs that a probe must have tried to send. */
static __u64 runs_sent(const struct trace_log *self, const struct series *series)
{
	__u64 lost = 0;

	if (method_config_above(&self->engine->config) != ABOVE_NOTHING ||
	    self->engine->config.every > 1 || notes_have(&series->notes, NOTE_COUNT_ONLY) ||
	    notes_have(&series->target->notes, NOTE_COUNT_ONLY))
		return 0;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		lost += series->lost[loss];
	return series->run_cnt > lost ? series->run_cnt - lost : 0;
}

int trace_log_end(const struct engine *engine, const struct record_totals *totals)
{
	struct trace_log *self = &(struct trace_log){ .engine = engine };
	const struct snapshot *snapshot = &engine->now;
	__u64 runs = 0;
	__u64 sent = 0;

	vec_for(series, &snapshot->series) {
		report_series(self, series);
		vec_for(reading, &series->readings) {
			if (reading->tally.count)
				self->measured |=
					1U << (reading->metric - engine->config.metrics.items);
		}
		runs += series->run_cnt;
		sent += runs_sent(self, series);
	}
	if (sent > totals->written + totals->dropped)
		log_warn(
			"%llu runs reached no buffer, as on a CPU that came online after the start",
			sent - totals->written - totals->dropped);
	if (self->warnings > MAX_WARNINGS)
		log_warn("%zu more notes; 'profile' with -j shows all",
			 self->warnings - MAX_WARNINGS);
	for (size_t i = 0; totals->written && i < engine->config.metrics.count; i++) {
		const struct metric *metric = &engine->config.metrics.items[i];

		if (metric->unproven && self->measured >> i & 1)
			log_warn("no record has %s: " COUNTER_UNPROVEN, metric->name);
	}
	vec_for(note, &snapshot->notes)
		log_warn("%s", note->text);
	log_warn(
		"%llu runs, %llu records written, %llu dropped%s", runs, totals->written,
		totals->dropped,
		totals->dropped
			? " because the output fell behind; filter with 'above', or write to a file"
			: "");
	if (totals->dropped && self->engine->args->strict)
		return log_err(-ENOBUFS, "--strict allows no gap: %llu records were dropped",
			       totals->dropped);
	if (snapshot_gap(snapshot) && self->engine->args->strict)
		return log_err(-ENODATA, "--strict allows no gap: %s", snapshot_gap(snapshot));
	return 0;
}
