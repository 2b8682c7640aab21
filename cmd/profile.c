// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The `profile` commands: what a run of each selected program or function costs. */
#include <errno.h>

#include "commands.h"
#include "engine/discovery.h"
#include "format/format.h"
#include "observer/attach_scan.h"
#include "observer/details.h"
#include "observer/within.h"

struct profile {
	struct engine engine;
	struct printer printer;
	bool command_failed;
	bool gap_logged;
};

/* A result in which no target was even counted is no result, unless a note explains each blank. */
static int check_measured(const struct snapshot *snapshot)
{
	const struct series *first = snapshot->series.items;

	vec_for(series, &snapshot->series) {
		if (!series_failure(series) || series->notes.count || series->target->notes.count)
			return 0;
	}
	if (!first)
		return 0;
	return log_err(-ENODATA, "nothing could be measured: %s: %s", first->target->name,
		       series_failure(first));
}

static int print_next(void *context)
{
	struct profile *self = context;
	struct engine *engine = &self->engine;
	const struct args *args = engine->args;
	AUTO_FREE char *failure = engine_command_failure(engine);
	AUTO(report_freep) struct report *report = NULL;
	struct view view = args->view;
	int err = engine_read(engine) ?: check_measured(&engine->now) ?: engine_check_strict(engine);

	if (err)
		return err;
	if (failure)
		notes_add(&engine->now.notes, NOTE_COMMAND_FAILED, "%s", failure);
	self->command_failed |= failure != NULL;
	view.hist |= args->format == FORMAT_PROMETHEUS || formats[args->format]->is_page;
	report = engine_report(engine, &view, printer_is_cumulative(&self->printer));
	report_note_missing_views(report, &args->view);
	if (failure && !report->rows.count)
		log_warn("%s", failure);
	/* JSON and CSV have notes only in their rows. */
	if (snapshot_gap(&engine->now) && !report->rows.count && !self->gap_logged &&
	    args->format != FORMAT_TEXT) {
		log_warn("%s", snapshot_gap(&engine->now));
		self->gap_logged = true;
	}
	return printer_write(&self->printer, report);
}

/*
 * Only patches and samples give a tree. No samples are taken beside other probes, since each
 * sample's interrupt would count in the runs that those time.
 */
static int settle_tree(struct engine *engine)
{
	const struct args *args = engine->args;
	struct method_config *config = &engine->config;
	const char *remedy = "for a flame graph, use 'method patch' or 'method sample'";
	bool draws = formats[args->format]->draws;

	if (!config->wants_tree || config->method == METHOD_PATCH ||
	    config->method == METHOD_FUNC_SAMPLE)
		return 0;
	if (draws && args->command == CMD_UPROBE_PROFILE && args->func_method == METHOD_AUTO) {
		config->method = METHOD_FUNC_SAMPLE;
		return 0;
	}
	if (args->command == CMD_PROG_PROFILE)
		remedy = "for a flame graph, use 'prog annotate'";
	else if (args->command == CMD_KERNEL_PROFILE)
		remedy = "for a flame graph, use 'kernel trace' with 'stack'";
	if (draws)
		return log_err(-EUSAGE, "these probes see no stacks; %s", remedy);
	log_warn("these probes see no stacks; %s", remedy);
	return 0;
}

static int run_profile(const struct args *args, struct output *output)
{
	struct profile self = { .printer = printer_for(args, output) };
	struct consumer consumer = { .context = &self,
				     .on_interval = print_next,
				     .interval_ns = args->interval_ns,
				     .shows_progress = true };
	struct engine *engine = &self.engine;
	int err = engine_open(engine, args, output);

	engine->config.wants_tree = format_has_stacks(formats[args->format]);
	/* Probes that only count see no exits, and so do not know which calls are open. */
	if (formats[args->format]->draws && metric_set_counts_only(&engine->config.metrics))
		metric_set_ensure(&engine->config.metrics, "time");
	attach_scan_open(engine);
	err = err ?: discovery_resolve(engine) ?: settle_tree(engine);
	err = err ?: details_open(engine) ?: within_open(engine) ?: engine_attach(engine);
	err = err ?: engine_run(engine, &consumer);
	err = err ?: (engine->targets.count ? print_next(&self) : 0) ?: discovery_check(engine);
	engine_clear(engine);
	return err ?: self.command_failed ? STATUS_COMMAND : STATUS_OK;
}

int cmd_profile(const struct args *args, struct output *output)
{
	struct args annotate = *args;

	/* The stacks of programs are annotate's, which cannot narrow them or keep to a budget. */
	if (args->command != CMD_PROG_PROFILE || !formats[args->format]->draws ||
	    args->within.text || args->subprogs.count || args->budget)
		return run_profile(args, output);
	annotate.command = CMD_PROG_ANNOTATE;
	annotate.view = (struct view){};
	return cmd_prog_annotate(&annotate, output);
}
