// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "trace.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/stat.h>

#include "format/records.h"
#include "engine/run.h"
#include "engine/tracer.h"

/* A pipe that polls as writable takes PIPE_BUF bytes at once. This leaves room for one more record.
 */
#define CHUNK_BYTES (PIPE_BUF - 1024)
#define WRITE_WAIT_MS 100
#define MOST_WARNINGS 10

struct trace {
	const struct args *args;
	struct output *output;
	struct probe_config config;
	struct tracer *tracer;
	struct record_writer *writer;
	bool may_block;
	struct record_totals reported;
	size_t warnings;
};

int trace_check(const struct args *args)
{
	if (metric_set_find(&args->metrics, "runs") >= 0)
		return log_err(
			-EUSAGE,
			"every record is one run, so 'trace' does not take 'runs'; name a cost, such as time");
	return 0;
}

/* A write that blocked would keep the probes on past `duration`, and deaf to signals. */
static bool can_write(const struct trace *self)
{
	struct pollfd watch = { .fd = fileno(self->output->file), .events = POLLOUT };

	return !self->may_block || poll(&watch, 1, WRITE_WAIT_MS) != 0;
}

static bool take_record(void *context, const struct record *record)
{
	struct trace *self = context;
	FILE *out = self->output->file;

	if (self->may_block && __fpending(out) >= CHUNK_BYTES && (!can_write(self) || fflush(out)))
		return false;
	record_writer_put(self->writer, record);
	return !ferror_unlocked(out);
}

static int flush_records(void *context)
{
	struct trace *self = context;

	return can_write(self) ? output_flush(self->output) : 0;
}

static void warn(struct trace *self, const struct target *target, const char *text)
{
	if (self->warnings++ < MOST_WARNINGS)
		log_warn("%s: %s", target->name, text);
}

static const char *series_failure(const struct series *series)
{
	return series->error ?: series->target->error;
}

/* The metrics that get a column. Fails where no record could ever come. */
static int find_columns(const struct trace *self, const struct snapshot *snapshot, __u32 *shown)
{
	const struct metric_set *metrics = &self->config.metrics;
	const struct series *first = snapshot->series.items;
	const char *above_gap = NULL;
	__u32 measured = 0;

	vec_for(series, &snapshot->series) {
		const char *failure = series_failure(series);

		if (failure && self->args->strict)
			return log_err(-ENODATA, "--strict allows no gap: %s: %s",
				       series->target->name, failure);
		vec_for(reading, &series->readings) {
			int index = metric_set_find(metrics, reading->metric->name);

			*shown |= 1U << index;
			measured |= (__u32)(!failure && !reading->error) << index;
			if (index == self->config.above_metric && reading->error)
				above_gap = reading->error;
		}
	}
	if (!first)
		return log_err(-ENODATA, "nothing could be traced: there is no target");
	if (!measured)
		return log_err(-ENODATA, "nothing could be traced: %s: %s", first->target->name,
			       series_failure(first) ?: first->readings.items->error);
	if (self->config.above_metric >= 0 && !(measured >> self->config.above_metric & 1))
		return log_err(-ENODATA, "'above' needs %s, which cannot be measured: %s",
			       self->args->above_metric, above_gap ?: "see 'bpfprof metric list'");
	return 0;
}

static int open_writer(struct trace *self, struct probes *probes, const struct targets *targets)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	__u32 shown = 0;
	int err = probes_read(probes, &snapshot) ?: find_columns(self, &snapshot, &shown);

	if (!err)
		self->writer = record_writer_new(self->output->file, self->args->format,
						 &self->config.metrics, shown, targets);
	return err;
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

static void report_series(struct trace *self, const struct series *series)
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
static __u64 runs_sent(const struct trace *self, const struct series *series)
{
	__u64 lost = 0;

	if (self->config.above_metric >= 0 || self->config.every > 1 ||
	    notes_have(&series->notes, NOTE_COUNT_ONLY) ||
	    notes_have(&series->target->notes, NOTE_COUNT_ONLY))
		return 0;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		lost += series->lost[loss];
	return series->run_cnt > lost ? series->run_cnt - lost : 0;
}

static int report_end(struct trace *self, const struct snapshot *snapshot,
		      const struct record_totals *totals)
{
	__u64 runs = 0;
	__u64 sent = 0;

	vec_for(series, &snapshot->series) {
		report_series(self, series);
		runs += series->run_cnt;
		sent += runs_sent(self, series);
	}
	if (sent > totals->written + totals->dropped)
		log_warn(
			"%llu runs reached no buffer, as on a CPU that came online after the start",
			sent - totals->written - totals->dropped);
	if (self->warnings > MOST_WARNINGS)
		log_warn("%zu more notes; 'profile' with -j shows all",
			 self->warnings - MOST_WARNINGS);
	vec_for(note, &snapshot->notes)
		log_warn("%s", note->text);
	log_warn(
		"%llu runs, %llu records written, %llu dropped%s", runs, totals->written,
		totals->dropped,
		totals->dropped
			? " because the output fell behind; filter with 'above', or write to a file"
			: "");
	if (totals->dropped && self->args->strict)
		return log_err(-ENOBUFS, "--strict allows no gap: %llu records were dropped",
			       totals->dropped);
	if (snapshot_gap(snapshot) && self->args->strict)
		return log_err(-ENODATA, "--strict allows no gap: %s", snapshot_gap(snapshot));
	return 0;
}

static int finish(struct trace *self, struct probes *probes)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	struct record_totals totals;
	int err = probes_read(probes, &snapshot);

	/* The wait for a stalled reader has no end, and the target must not pay for it. */
	if (!err && (!tracer_finish(self->tracer) || !can_write(self)) &&
	    !ferror(self->output->file)) {
		tracer_close_others(self->tracer, probes);
		log_debug("the probes are detached; waiting for the output");
		self->may_block = false;
		tracer_finish(self->tracer);
	}
	err = err ?: output_flush(self->output) ?: tracer_totals(self->tracer, &totals);
	if (err)
		return err;
	record_writer_end(self->writer, &totals);
	return output_flush(self->output) ?: report_end(self, &snapshot, &totals);
}

static int run_and_finish(struct trace *self, struct probes *probes, struct child *child)
{
	struct run run = {
		.args = self->args,
		.probes = probes,
		.child = child,
		.quiet = !self->output->path,
		.on_interval = report_interval,
		.context = self,
	};
	AUTO_FREE char *failure = NULL;
	int err = run_to_end(&run) ?: finish(self, probes);

	failure = !err && child ? child_failure(child) : NULL;
	if (!failure)
		return err;
	log_warn("%s %s", self->args->argv[0], failure);
	return STATUS_COMMAND;
}

int trace_run(const struct args *args, struct targets *targets, probes_opener *open_probes,
	      struct child *child, struct output *output)
{
	struct trace self = { .args = args, .output = output };
	struct record_sink sink = { take_record, flush_records, &self };
	AUTO(probes_clear) struct probes probes = {};
	struct stat st;
	int status;

	self.may_block = fstat(fileno(output->file), &st) || !S_ISREG(st.st_mode);
	/* A terminal's line buffering would write, and so wait, at every record. */
	setvbuf(output->file, NULL, _IOFBF, 0);
	probe_config_init(&self.config, args, child);
	self.config.method = METHOD_FENTRY;
	if (args->format == FORMAT_PERFETTO)
		metric_set_ensure(&self.config.metrics, "time");
	status = tracer_open(&self.config, targets, sink, &probes, &self.tracer);
	status = status ?: open_probes(&self.config, targets, &probes);
	status = status ?: open_writer(&self, &probes, targets);
	status = status ?: run_and_finish(&self, &probes, child);
	record_writer_freep(&self.writer);
	return status;
}
