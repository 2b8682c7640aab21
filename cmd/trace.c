// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The `trace` commands: a record for each run of the selected programs or functions. */
#include "commands.h"
#include "engine/discovery.h"
#include "format/format.h"
#include "format/records.h"
#include "observer/attach_scan.h"
#include "observer/details.h"
#include "observer/inside/inside.h"
#include "observer/trace_log.h"
#include "observer/tracer.h"
#include "observer/within.h"

/* Records wait in the kernel's buffers while the output has no room, and are dropped there. */
#define ROOM_WAIT_MS 100
#define RECORDS_PER_CHECK 256

struct trace {
	struct engine engine;
	struct tracer *tracer;
	struct record_writer *writer;
	size_t taken;
	struct record_totals reported;
};

static bool take_record(void *context, const struct record *record)
{
	struct trace *self = context;
	struct output *output = self->engine.output;

	if (!self->engine.methods.stopped_ns && self->taken % RECORDS_PER_CHECK == 0 &&
	    !output_has_room(output, ROOM_WAIT_MS))
		return false;
	self->taken++;
	record_writer_put(self->writer, record);
	return !ferror_unlocked(output->file);
}

/* What is measured decides the columns, so they wait for the first target. */
static int open_writer(struct trace *self)
{
	struct engine *engine = &self->engine;
	__u32 shown = 0;
	int err;

	if (self->writer || !engine->targets.count)
		return 0;
	err = engine_read(engine) ?: trace_find_columns(engine, &shown);
	if (!err)
		self->writer = record_writer_new(engine->output->file, engine->args,
						 &engine->config.metrics, shown);
	return err;
}

static int write_records(void *context)
{
	struct trace *self = context;
	int err = engine_service(&self->engine) ?: open_writer(self);

	if (self->writer)
		tracer_drain(self->tracer);
	return err ?: output_flush(self->engine.output);
}

static int report_interval(void *context)
{
	struct trace *self = context;
	struct record_totals before = self->reported;
	int err = tracer_totals(self->tracer, &self->reported);

	if (!err)
		log_warn("this interval: %llu written, %llu dropped",
			 self->reported.written - before.written,
			 self->reported.dropped - before.dropped);
	return err;
}

static int set_up(struct trace *self)
{
	struct engine *engine = &self->engine;
	int err;

	attach_scan_open(engine);
	err = discovery_resolve(engine);
	if (engine->config.method == METHOD_AUTO)
		engine->config.method = METHOD_FENTRY;
	if (engine->args->format == FORMAT_PERFETTO || engine->args->inside ||
	    (format_has_stacks(formats[engine->args->format]) && engine->config.metrics.defaulted))
		metric_set_ensure(&engine->config.metrics, "time");
	err = err ?: details_open(engine) ?: tracer_open(engine, take_record, self, &self->tracer);
	err = err ?: inside_open(engine) ?: within_open(engine) ?: engine_attach(engine);
	return err ?: open_writer(self);
}

static int finish(struct trace *self)
{
	struct engine *engine = &self->engine;
	AUTO_FREE char *failure = engine_command_failure(engine);
	AUTO(report_freep) struct report *report = NULL;
	struct record_totals totals;
	int err;

	if (!self->writer)
		return discovery_check(engine);
	tracer_drain(self->tracer);
	err = engine_read(engine) ?: tracer_totals(self->tracer, &totals);
	if (err)
		return err;
	if (formats[engine->args->format]->is_page)
		report = engine_report(
			engine, &(struct view){ .hist = true, .raw = engine->args->view.raw },
			true);
	totals.report = report;
	record_writer_end(self->writer, &totals);
	err = output_flush(engine->output)
		      ?: engine->output->unread ? 0
						: trace_log_end(engine, &totals);
	err = err ?: discovery_check(engine);
	if (err || !failure)
		return err;
	log_warn("%s", failure);
	return STATUS_COMMAND;
}

int cmd_trace(const struct args *args, struct output *output)
{
	struct trace self = {};
	struct consumer consumer = { .context = &self,
				     .on_wake = write_records,
				     .on_interval = report_interval,
				     .interval_ns = args->interval_ns,
				     .shows_progress = output->path };
	int status;

	if (metric_set_find(&args->metrics, "runs") >= 0)
		return log_err(
			-EUSAGE,
			"every record is one run, so 'trace' does not take 'runs'; name a cost, such as time");
	/* A terminal's line buffering would write at every record. */
	setvbuf(output->file, NULL, _IOFBF, 0);
	status = engine_open(&self.engine, args, output) ?: set_up(&self);
	status = status ?: engine_run(&self.engine, &consumer) ?: finish(&self);
	record_writer_freep(&self.writer);
	engine_clear(&self.engine);
	return status;
}
