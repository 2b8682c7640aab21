// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records as slices in the Trace Event Format, which Perfetto reads. Its times are microseconds. */
#include "base/clock.h"
#include "format/format.h"
#include "format/trace/writer.h"

/* Every CPU has an idle thread with id 0. Those, and threads without ids, get a track by CPU. */
#define FIRST_CPU_TRACK (1U << 30)

static void begin(struct record_writer *writer)
{
	writer->timeline = timeline_new();
	put_text(writer, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static char *describe(const struct target *target)
{
	AUTO_FREE char *name = record_json_quote(target->name);

	return xasprintf("\"name\":%s,\"cat\":\"%s\"", name, target->kind->name);
}

static void put_microseconds(const struct record_writer *writer, const char *before, __u64 ns)
{
	put_count(writer, before, ns / NS_PER_US);
	put_text(writer, ".");
	put_padded(writer, ns % NS_PER_US, 3, '0');
}

static void put_name(const struct record_writer *writer, const char *of_what, __u32 pid,
		     __u32 track, const char *name)
{
	AUTO_FREE char *quoted = record_json_quote(name);

	fprintf(writer->out,
		"\n{\"name\":\"%s_name\",\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":%s}},",
		of_what, pid, track, quoted);
}

static void name_track(const struct record_writer *writer, const struct timeline_owner *owner,
		       const char *comm, const struct timeline_place *place)
{
	AUTO_FREE char *name =
		owner->goroutine ? xasprintf("goroutine %#llx", owner->goroutine) : xstrdup(comm);
	AUTO_FREE char *numbered = NULL;

	if (place->number > 1 && (owner->goroutine || !owner->pid))
		numbered = xasprintf("%s (%u)", name, place->number);
	else if (place->number > 1)
		numbered = xasprintf("%s %u (%u)", name, owner->tid, place->number);
	put_name(writer, "thread", owner->pid, place->track, numbered ?: name);
	/* Go's threads all have their process's name, and may have no track of their own. */
	if (place->track == owner->pid || (owner->goroutine && owner->pid))
		put_name(writer, "process", owner->pid, owner->pid, comm);
}

static void put_slice(const struct record_writer *writer, __u64 start_ns, __u64 end_ns, __u32 pid,
		      __u32 track)
{
	put_microseconds(writer, ",\"ph\":\"X\",\"ts\":", start_ns);
	put_microseconds(writer, ",\"dur\":", end_ns - start_ns);
	put_count(writer, ",\"pid\":", pid);
	put_count(writer, ",\"tid\":", track);
}

static void put_waits(const struct record_writer *writer, const struct inside *inside, __u32 pid,
		      __u32 track)
{
	vec_for(wait, &inside->new_waits) {
		fprintf(writer->out, ",\n{\"name\":\"[%s]\",\"cat\":\"wait\"",
			thread_state_name(wait->state));
		put_slice(writer, wait->start_ns, wait->end_ns, pid, track);
		put_text(writer, "}");
	}
}

static void put_record(struct record_writer *writer, const struct record *record)
{
	struct timeline_owner owner = { record->pid, record->tid, record->goroutine };
	const char *comm = record->comm;
	__u64 end_ns = record->end_ns;
	struct timeline_place place;
	char cpu_name[16];

	if (!record->has_thread || !record->tid) {
		owner.pid = 0;
		owner.tid = FIRST_CPU_TRACK + record->cpu;
		snprintf(cpu_name, sizeof(cpu_name), "CPU %d", record->cpu);
		comm = cpu_name;
	}
	if (owner.goroutine)
		owner.tid = 0;
	/*
	 * A slice lasts for the run's time without the probes' cost. Its callees began late by that
	 * cost, so timeline_add() may have to make it longer to enclose them. Waits are
	 * where they really were, so a slice with those keeps the probes' cost.
	 */
	if (record->valid >> writer->time_index & 1 && !record->inside)
		end_ns = record->start_ns + record->values[writer->time_index];
	place = timeline_add(writer->timeline, owner, comm, record->start_ns, end_ns);

	put_text(writer, writer->begun ? "," : "");
	writer->begun = true;
	if (place.needs_name)
		name_track(writer, &owner, comm, &place);
	put_text(writer, "\n{");
	put_text(writer, record_description(writer, record->target));
	put_slice(writer, record->start_ns, place.end_ns, owner.pid, place.track);
	put_count_or(writer, ",\"args\":{\"cpu\":", record->has_cpu, record->cpu, "null");
	if (owner.pid && place.track != record->tid)
		put_count(writer, ",\"tid\":", record->tid);
	put_ret(writer, ",\"ret\":", record, "null");
	put_count_or(writer, ",\"gap_ns\":", record->gap_ns, record->gap_ns, "null");
	record_json_put_metrics(writer, record, ",");
	record_json_put_call(writer, record);
	put_text(writer, "}}");
	if (record->inside)
		put_waits(writer, record->inside, owner.pid, place.track);
}

static void end(struct record_writer *writer, const struct record_totals *totals)
{
	fprintf(writer->out, "\n],\"otherData\":{\"records\":%llu,\"dropped\":%llu}}\n",
		totals->written, totals->dropped);
}

static const struct record_format records = { record_json_quote, describe, begin, put_record, end };
const struct format format_perfetto = { .records = &records };
