// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records added up by their stacks, for the formats that draw them. */
#include "format/flame.h"

#include <sys/param.h>

#include "base/text.h"
#include "format/trace/writer.h"

const struct column *record_weight(const struct record_writer *writer)
{
	const char *wanted = *writer->args->above_metric && !writer->args->inside
				     ? writer->args->above_metric
				     : "time";

	vec_for(column, &writer->columns) {
		if (!strcmp(column->metric->name, wanted))
			return column;
	}
	return writer->columns.items;
}

static void put_record(struct record_writer *writer, const struct record *record)
{
	const struct column *weight = record_weight(writer);
	const struct inside *inside = record->inside;
	struct sample_sum sum = { .value = inside ? 0 : record->values[weight->index],
				  .samples = 1 };
	struct stack_frame own = { record->target->name,
				   .in_kernel = record->target->kind->code == CODE_KERNEL };
	const struct stack_frames *callers = record->stack;
	struct call_node *node = &writer->calls;

	if (writer->args->inside ? !inside : !(record->valid >> weight->index & 1)) {
		writer->unweighed++;
		return;
	}
	for (size_t i = 0; inside && i < inside->stacks.count; i++)
		sum.value += inside->stacks.items[i].new_ns;
	sample_sum_add(&node->total, sum);
	if (!callers && inside)
		callers = &inside->traced_callers;
	if (callers)
		node = record_enter_frames(writer, node, callers, callers->count, sum);
	node = record_enter_frames(writer, node, &(struct stack_frames){ .items = &own }, 1, sum);
	node->calls++;
	for (size_t i = 0; inside && i < inside->stacks.count; i++) {
		if (inside->stacks.items[i].new_ns)
			record_enter_inside(writer, node, &inside->stacks.items[i],
					    inside->stacks.items[i].new_ns);
	}
}

/* The records of a function already hold the cost of the traced functions that it calls. */
// NOLINTNEXTLINE(misc-no-recursion): no stack has more than a few hundred frames
static __u64 count_once(struct call_node *node)
{
	__u64 recorded = call_self(node).value;
	__u64 below = 0;

	vec_for(child, &node->children)
		below += count_once(child);
	return node->total.value = MAX(recorded, below);
}

void record_draw(struct record_writer *writer, const struct record_totals *totals,
		 const struct row_kind *kind, const void *result)
{
	const struct metric *metric = record_weight(writer)->metric;
	AUTO_FREE char *title = xasprintf("%s of the traced calls, by stack", metric->name);
	AUTO_FREE char *subtitle = xasprintf(
		"%llu call%s, %llu dropped", writer->calls.total.samples,
		writer->calls.total.samples == 1 ? "" : "s", totals->dropped + writer->unweighed);
	struct output output = { .file = writer->out };
	struct printer printer = printer_for(writer->args, &output);
	struct flame flame = { &writer->calls, title, subtitle, .metric = metric };

	if (writer->unweighed)
		log_warn("%llu calls are not drawn, since their %s was lost", writer->unweighed,
			 metric->name);
	if (!writer->args->inside)
		count_once(&writer->calls);
	call_sort(&writer->calls);
	printer.flame = &flame;
	writer->output_format->write(&printer, kind, result);
}

static void end(struct record_writer *writer, const struct record_totals *totals)
{
	record_draw(writer, totals, NULL, NULL);
}

const struct record_format records_flame = { text_printable, .put = put_record, .end = end };
