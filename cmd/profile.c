// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "profile.h"

#include <errno.h>

#include "format/format.h"
#include "engine/run.h"

struct profile {
	const struct args *args;
	struct probes *probes;
	struct child *child;
	struct printer printer;
	struct machine machine;
	struct snapshot previous;
	bool command_failed;
	bool gap_logged;
};

int profile_spawn(const struct args *args, struct child **child)
{
	bool shares_stdout = !args->output || !strcmp(args->output, "-");

	*child = NULL;
	if (!args->argv)
		return 0;
	return child_spawn(args->argv, shares_stdout && args->format != FORMAT_TEXT, child);
}

static const char *series_failure(const struct series *series)
{
	return series->error ?: series->target->error;
}

/* A result in which no target was even counted is no result, unless a note explains each blank. */
static int check_measured(const struct snapshot *snapshot)
{
	const struct series *first = snapshot->series.items;

	vec_for(series, &snapshot->series) {
		if (!series_failure(series) || series->notes.count || series->target->notes.count)
			return 0;
	}
	if (!first)
		return log_err(-ENODATA, "nothing could be measured: there is no target");
	return log_err(-ENODATA, "nothing could be measured: %s: %s", first->target->name,
		       series_failure(first));
}

static int check_strict(const struct report *report)
{
	vec_for(row, &report->rows) {
		if (row->error)
			return log_err(-ENODATA, "--strict allows no gap: %s of %s: %s",
				       row->metric->name, row->target->name, row->error);
	}
	return 0;
}

static int print_next(void *context)
{
	struct profile *profile = context;
	AUTO_FREE char *failure = profile->child ? child_failure(profile->child) : NULL;
	AUTO(snapshot_clear) struct snapshot now = {};
	AUTO(report_freep) struct report *report = NULL;
	bool whole = printer_is_cumulative(&profile->printer);
	struct view view = profile->args->view;
	int err = probes_read(profile->probes, &now) ?: check_measured(&now);

	if (err)
		return err;
	if (failure) {
		notes_add(&now.notes, NOTE_COMMAND_FAILED, "%s %s", profile->args->argv[0],
			  failure);
		profile->command_failed = true;
	}
	view.hist |= profile->args->format == FORMAT_PROMETHEUS;
	report = report_between(whole ? NULL : &profile->previous, &now, &view, &profile->machine);
	report_note_missing_views(report, &profile->args->view);
	if (failure && !report->rows.count)
		log_warn("%s %s", profile->args->argv[0], failure);
	/* JSON and CSV have notes only in their rows. */
	if (snapshot_gap(&now) && !report->rows.count && !profile->gap_logged &&
	    !profile->args->strict && profile->args->format != FORMAT_TEXT) {
		log_warn("%s", snapshot_gap(&now));
		profile->gap_logged = true;
	}
	if (profile->args->strict && snapshot_gap(&now))
		err = log_err(-ENODATA, "--strict allows no gap: %s", snapshot_gap(&now));
	else if (profile->args->strict && !profile->args->interval_ns)
		err = check_strict(report);
	snapshot_clear(&profile->previous);
	profile->previous = now;
	now = (struct snapshot){};
	return err ?: printer_write(&profile->printer, report);
}

int profile_run(const struct args *args, struct probes *probes, struct child *child,
		struct output *output)
{
	struct profile profile = {
		.args = args,
		.probes = probes,
		.child = child,
		.printer = { .output = output,
			     .format = args->format,
			     .pretty = args->pretty,
			     .intervals = args->interval_ns != 0 },
	};
	struct run run = {
		.args = args,
		.probes = probes,
		.child = child,
		.on_interval = print_next,
		.context = &profile,
	};
	int err;

	machine_describe(&profile.machine);
	err = run_to_end(&run) ?: print_next(&profile);
	snapshot_clear(&profile.previous);
	if (err)
		return err;
	return profile.command_failed ? STATUS_COMMAND : STATUS_OK;
}
