// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/detail.h"

#include <errno.h>
#include <math.h>

#include "target/attachment/locate.h"

static void fail_if(struct detail *detail, int err)
{
	if (!err)
		return;
	detail->error = xstrdup(log_last_error());
	detail->attached = false;
	report_freep(&detail->report);
	detail->report = NULL;
	method_set_clear(&detail->methods);
}

static int open_probes(struct detail *detail, __u32 id, bool whole)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	int err = prog_add_target(scan, id, &detail->targets);

	if (err)
		return err == -ENOENT ? log_err(err, "the program has been unloaded") : err;
	detail->has_stages = target_prog_func(detail->targets.items[0])->makes_tail_calls ||
			     target_prog(detail->targets.items[0])->tail_call_target;
	detail->config.by[BY_CALLEE] = detail->has_stages && !whole;
	prog_add_subprogs(detail->targets.items[0], "*", &detail->targets);
	progs_locate(scan, detail->targets.items, 1, false);
	return method_set_add(&detail->methods, detail->targets.items, detail->targets.count)
		       ?: method_set_start(&detail->methods);
}

struct detail *detail_open(struct engine *engine, __u32 id, bool whole)
{
	struct detail *detail = xcalloc(1, sizeof(*detail));

	method_config_init(&detail->config, engine->args, NULL);
	detail->config.tracker = &engine->tracker;
	detail->methods =
		(struct method_set){ .config = &detail->config, .epoll_fd = engine->epoll_fd };
	metric_set_default(&detail->config.metrics);
	fail_if(detail, open_probes(detail, id, whole));
	detail_update(detail);
	return detail;
}

void detail_service(struct detail *detail)
{
	fail_if(detail, method_set_service(&detail->methods));
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;

	return COMPARE(a->target->index, b->target->index)
		       ?: COMPARE(a->metric->order, b->metric->order);
}

static void note_latest(struct detail *detail, const struct snapshot *now)
{
	AUTO(report_freep)
	struct report *latest = report_between(
		&detail->previous, now, &(struct view){ .zeros = true }, &(struct machine){});

	vec_for(row, &latest->rows) {
		detail->attached |=
			(row->method == method_named(METHOD_FENTRY)->name && row->has_runs) ||
			detail->config.by[BY_CALLEE];
		if (!row->target->index && row->metric->source == METRIC_TIME &&
		    row->per_run.has_mean)
			detail->latest_cost = row->per_run.mean;
	}
}

void detail_update(struct detail *detail)
{
	AUTO(snapshot_clear) struct snapshot now = method_set_new_snapshot(&detail->methods);

	detail->latest_cost = NAN;
	if (!detail->error)
		fail_if(detail, method_set_read(&detail->methods, &now));
	if (detail->error)
		return;
	note_latest(detail, &now);
	report_freep(&detail->report);
	detail->report =
		report_between(&detail->start, &now,
			       &(struct view){ .zeros = true,
					       .hist = true,
					       .by[BY_CALLEE] = detail->config.by[BY_CALLEE] },
			       &(struct machine){});
	/* In the program's own order, so that the selected row stays where it is. */
	vec_sort(&detail->report->rows, compare_rows);
	snapshot_clear(&detail->previous);
	detail->previous = now;
	now = (struct snapshot){};
}

void detail_restart(struct detail *detail)
{
	snapshot_clear(&detail->start);
	detail->start = method_set_new_snapshot(&detail->methods);
	if (!detail->error)
		fail_if(detail, tracker_read(detail->config.tracker, false)
					?: method_set_read(&detail->methods, &detail->start));
	detail_update(detail);
}

void detail_free(struct detail *detail)
{
	report_freep(&detail->report);
	snapshot_clear(&detail->start);
	snapshot_clear(&detail->previous);
	method_set_clear(&detail->methods);
	targets_clear(&detail->targets);
	free(detail->error);
	free(detail);
}
