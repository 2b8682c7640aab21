// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records as lines for people, in the manner of the kernel's trace_pipe. */
#include "base/text.h"

#include "base/clock.h"
#include "format/short_names.h"
#include "format/table.h"
#include "format/trace/writer.h"

/* `inside` shows what took at least one part in so many of the call. */
#define INSIDE_PARTS 20
#define LINE_WIDTH 100
/* Of the share and the time before each line of functions. */
#define FIGURES_WIDTH 21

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

/* Blanks divide the fields, so the unit gets none. */
static void put_time(const struct record_writer *writer, const char *before, __u64 ns)
{
	struct digits digits = digits_time((double)ns, 0);
	char *unit = digits.text;

	put_text(writer, before);
	put_text(writer, strsep(&unit, " "));
	put_text(writer, unit);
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

static struct call_node *longest_child(const struct call_node *node)
{
	struct call_node *longest = NULL;

	vec_for(child, &node->children)
		longest = !longest || child->total.value > longest->total.value ? child : longest;
	return longest;
}

/* A function shares its line with a callee that took next to all its time. */
static struct call_node *put_chain(const struct record_writer *writer, struct short_names *names,
				   struct call_node *node, int indent)
{
	__u64 least_ns = node->total.value - node->total.value / INSIDE_PARTS;
	size_t column = indent;

	for (;;) {
		AUTO_FREE char *name = text_printable(short_names_get(names, node->site.name));
		struct call_node *next = longest_child(node);

		if (column > (size_t)indent && column + text_width(name) + 3 > LINE_WIDTH) {
			fprintf(writer->out, "\n%*s", indent, "");
			column = indent + 1;
		}
		column += fprintf(writer->out, "%s%s", column > (size_t)indent ? " > " : "", name);
		if (!next || next->total.value < least_ns)
			return node;
		node = next;
	}
}

static int compare_longest_first(const void *a, const void *b)
{
	return COMPARE(((const struct call_node *)b)->total.value,
		       ((const struct call_node *)a)->total.value);
}

// NOLINTNEXTLINE(misc-no-recursion): no stack has more than a few hundred frames
static void put_callees(const struct record_writer *writer, struct short_names *names,
			struct call_node *node, __u64 whole_ns, int indent)
{
	vec_sort(&node->children, compare_longest_first);
	vec_for(child, &node->children) {
		struct call_node *last;

		if (child->total.value * INSIDE_PARTS < whole_ns)
			break;
		fprintf(writer->out, "%9.0f%% %8s  %*s",
			100 * (double)child->total.value / (double)whole_ns,
			digits_time((double)child->total.value, 0).text, indent, "");
		last = put_chain(writer, names, child, FIGURES_WIDTH + indent);
		put_text(writer, "\n");
		put_callees(writer, names, last, whole_ns, indent + 2);
	}
}

static void put_inside(struct record_writer *writer, const struct record *record)
{
	AUTO(call_clear) struct call_node tree = {};
	AUTO(short_names_clear) struct short_names names = {};

	for (enum thread_state state = 0; state < THREAD_STATES; state++)
		fprintf(writer->out, "%s%s %s", state ? ", " : "        ", thread_state_name(state),
			digits_time((double)record->inside->ns[state], 0).text);
	put_text(writer, "\n");
	vec_for(each, &record->inside->stacks) {
		struct inside_stack stack = *each;

		/* How the kernel came to take the CPU from user code is of no interest. */
		while (stack.state == THREAD_PREEMPTED && stack.frames.items->in_kernel &&
		       record->target->kind->code == CODE_USER) {
			stack.frames.items++;
			stack.frames.count--;
		}
		record_enter_inside(writer, &tree, &stack, stack.ns);
		vec_for(frame, &stack.frames)
			short_names_add(&names, frame->name);
	}
	put_callees(writer, &names, &tree, record->end_ns - record->start_ns, 0);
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
		if (record->valid >> column->index & 1 && !strcmp(column->metric->unit, "ns"))
			put_time(writer, "=", record->values[column->index]);
		else
			put_value(writer, "=", record, column, "-");
	}
	if (verdict) {
		put_text(writer, " ret=");
		put_text(writer, verdict);
	} else {
		put_ret(writer, " ret=", record, "-");
	}
	if (record->gap_ns)
		put_time(writer, " gap=", record->gap_ns);
	else
		put_text(writer, " gap=-");
	put_args(writer, record);
	put_text(writer, "\n");
	if (record->stack)
		put_stack(writer, record->stack);
	if (record->inside)
		put_inside(writer, record);
}

const struct record_format records_text = { text_printable, describe, .put = put_record };
