// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records added up by their stacks, for the formats `folded` and `svg`. */
#include "format/flame.h"

#include <sys/param.h>

#include "base/text.h"
#include "format/trace/writer.h"

/* The metric that `above` names, or else time, or else the first. */
static const struct column *weight_of(const struct record_writer *writer)
{
	const char *wanted = *writer->args->above_metric ? writer->args->above_metric : "time";

	vec_for(column, &writer->columns) {
		if (!strcmp(column->metric->name, wanted))
			return column;
	}
	return writer->columns.items;
}

static struct call_node *enter(struct record_writer *writer, struct call_node *parent,
			       const char *name, bool in_kernel, struct sample_sum sum)
{
	struct call_site site = { in_kernel ? CALL_KERNEL : CALL_FUNC,
				  names_intern(&writer->names, name), NULL };

	return call_enter(parent, site, sum);
}

static void put_record(struct record_writer *writer, const struct record *record)
{
	const struct column *weight = weight_of(writer);
	struct sample_sum sum = { .value = record->values[weight->index], .samples = 1 };
	struct call_node *node = &writer->calls;

	if (!(record->valid >> weight->index & 1)) {
		writer->unweighed++;
		return;
	}
	sample_sum_add(&node->total, sum);
	for (size_t i = record->stack->count; i--;)
		node = enter(writer, node, record->stack->items[i].name,
			     record->stack->items[i].in_kernel, sum);
	enter(writer, node, record->target->name, record->target->kind->code == CODE_KERNEL, sum);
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

static void end(struct record_writer *writer, const struct record_totals *totals)
{
	const struct metric *metric = weight_of(writer)->metric;
	AUTO_FREE char *title = xasprintf("%s of the traced calls, by stack", metric->name);
	AUTO_FREE char *subtitle =
		xasprintf("%llu calls, %llu dropped", writer->calls.total.samples,
			  totals->dropped + writer->unweighed);
	struct printer printer = { .output = &(struct output){ .file = writer->out } };

	if (writer->unweighed)
		log_warn("%llu calls are not drawn, since their %s was lost", writer->unweighed,
			 metric->name);
	count_once(&writer->calls);
	call_sort(&writer->calls);
	writer->output_format->write(
		&printer, NULL,
		&(struct flame){ &writer->calls, title, subtitle, .calls_unit = metric->unit });
}

const struct record_format records_flame = { text_printable, .put = put_record, .end = end };
