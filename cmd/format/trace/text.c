// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records as lines for people, in the manner of the kernel's trace_pipe. */
#include "base/text.h"

#include "base/clock.h"
#include "format/trace/writer.h"

static char *describe(const struct target *target)
{
	const char *place = target->prog ?: target->source;
	AUTO_FREE char *plain = place ? xasprintf("%s [%s]", target->name, place) : NULL;

	return text_printable(plain ?: target->name);
}

/* A quotation mark in the string must not seem to end it. */
static void put_quoted(const struct record_writer *writer, const char *text)
{
	AUTO_FREE char *printable = text_printable(text);

	put_text(writer, "\"");
	for (const char *c = printable; *c; c++) {
		put_text(writer, *c == '"' ? "\\" : "");
		fputc_unlocked(*c, writer->out);
	}
	put_text(writer, "\"");
}

static void put_args(const struct record_writer *writer, const struct record *record)
{
	for (size_t i = 0; i < record->arg_count; i++) {
		const struct arg_value *arg = &record->args[i];
		const struct arg_spec *spec = &writer->args->call_args.items[i];

		fprintf(writer->out, " %s%.*s=", spec->number ? "arg" : "", spec->length,
			spec->text);
		if (arg->known && arg->type == ARG_STR)
			put_quoted(writer, arg->text);
		else if (!arg->known || arg->text)
			put_text(writer, arg->text ?: "-");
		else
			fprintf(writer->out, arg->type == ARG_U64 ? "%llu" : "%lld", arg->number);
	}
}

static void put_stack(const struct record_writer *writer, const struct stack_frames *stack)
{
	vec_for(frame, stack) {
		put_text(writer, "        ");
		text_put(writer->out, frame->name);
		put_text(writer, frame->in_kernel ? "  [kernel]" : frame->source ? "  " : "");
		text_put(writer->out, frame->source ?: "");
		put_text(writer, "\n");
	}
}

static void put_record(struct record_writer *writer, const struct record *record)
{
	const char *comm = record_comm(writer, record);
	const char *verdict = record->has_ret ? target_verdict(record->target, record->ret) : NULL;

	for (size_t width = text_width(comm); width < 16; width++)
		put_text(writer, " ");
	put_text(writer, comm);
	if (record->has_thread)
		fprintf(writer->out, " %7u/%-7u [", record->pid, record->tid);
	else
		put_text(writer, "       -/-       [");
	if (record->has_cpu)
		put_padded(writer, record->cpu, 3, '0');
	else
		put_text(writer, "  -");
	put_text(writer, "] ");
	put_padded(writer, record->end_ns / NS_PER_S, 6, ' ');
	put_text(writer, ".");
	put_padded(writer, record->end_ns % NS_PER_S, 9, '0');
	put_text(writer, ": ");
	put_text(writer, record_description(writer, record->target));
	put_text(writer, ":");
	vec_for(column, &writer->columns) {
		put_text(writer, " ");
		put_text(writer, column->label);
		put_value(writer, "=", record, column, "-");
		if (record->valid >> column->index & 1 && !strcmp(column->metric->unit, "ns"))
			put_text(writer, "ns");
	}
	if (verdict) {
		put_text(writer, " ret=");
		put_text(writer, verdict);
	} else {
		put_ret(writer, " ret=", record, "-");
	}
	put_count_or(writer, " gap=", record->gap_ns, record->gap_ns, "-");
	put_text(writer, record->gap_ns ? "ns" : "");
	put_args(writer, record);
	put_text(writer, "\n");
	if (record->stack)
		put_stack(writer, record->stack);
}

const struct record_format records_text = { text_printable, describe, .put = put_record };
