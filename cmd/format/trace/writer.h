/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the formats of `trace` share: the writer's state, and quick ways to write a field. */
#pragma once

#include "format/format.h"
#include "format/records.h"
#include "format/trace/timeline.h"
#include "result/calltree.h"

/* The size of the cache of quoted thread names. Two threads may share a place, and take turns. */
#define THREAD_PLACES 1024

struct thread {
	bool known;
	__u32 tid;
	char comm[17];
	char *quoted; /* `comm`, as the format writes it */
};

struct column {
	const struct metric *metric;
	size_t index; /* in a record's values */
	char *label;
};

struct record_format {
	char *(*quote)(const char *text);
	char *(*describe)(const struct target *target);
	void (*begin)(struct record_writer *writer);
	void (*put)(struct record_writer *writer, const struct record *record);
	void (*end)(struct record_writer *writer, const struct record_totals *totals);
};

struct record_writer {
	FILE *out;
	const struct args *args;
	const struct format *output_format;
	const struct record_format *format; /* its `records` */
	VEC(char *) descriptions; /* by target; made at its first record */
	VEC(struct column) columns;
	int time_index;
	bool begun; /* a record has been written */
	struct timeline *timeline; /* for perfetto; else NULL */
	struct call_node calls; /* for folded and svg */
	struct names names; /* of those */
	__u64 unweighed; /* records that lack the metric that is drawn */
	struct slowest *slowest; /* for html; else NULL */
	struct thread threads[THREAD_PLACES];
};

void slowest_free(struct slowest *slowest);
DEFINE_CLEANUP(struct slowest *, slowest_free)

/* What the format's quote() made of the thread's name. */
const char *record_comm(struct record_writer *writer, const struct record *record);
/* What the format's describe() made of the target. */
const char *record_description(struct record_writer *writer, const struct target *target);
/* The metric that `above` names, or else time, or else the first. `inside` has only time. */
const struct column *record_weight(const struct record_writer *writer);
/* Writes the stacks that records_flame has gathered, with a result if the format takes one. */
void record_draw(struct record_writer *writer, const struct record_totals *totals,
		 const struct row_kind *kind, const void *result);
/* Adds the first `count` frames below `node`, from the outermost. Returns the innermost's node. */
struct call_node *record_enter_frames(struct record_writer *writer, struct call_node *node,
				      const struct stack_frames *frames, size_t count,
				      struct sample_sum sum);
/* Adds what lies inside the traced function, whose node that is. */
void record_enter_inside(struct record_writer *writer, struct call_node *node,
			 const struct inside_stack *stack, __u64 ns);
/* A JSON string, for the caller to free. */
char *record_json_quote(const char *text);
/* The metrics as members of a JSON object. `before` precedes the first. */
void record_json_put_metrics(const struct record_writer *writer, const struct record *record,
			     const char *before);
/* The same for the arguments, the stack and `inside`, each after a comma. */
void record_json_put_call(const struct record_writer *writer, const struct record *record);

static inline void put_text(const struct record_writer *writer, const char *text)
{
	fputs_unlocked(text, writer->out);
}

static inline void put_padded(const struct record_writer *writer, __u64 value, int width, char pad)
{
	char text[24];
	char *end = text + sizeof(text);
	char *first = end;

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	while (end - first < width)
		*--first = pad;
	fwrite_unlocked(first, 1, end - first, writer->out);
}

static inline void put_count(const struct record_writer *writer, const char *before, __u64 value)
{
	put_text(writer, before);
	put_padded(writer, value, 0, ' ');
}

static inline void put_count_or(const struct record_writer *writer, const char *before, bool known,
				__u64 value, const char *absent)
{
	put_text(writer, before);
	if (known)
		put_padded(writer, value, 0, ' ');
	else
		put_text(writer, absent);
}

static inline void put_ret(const struct record_writer *writer, const char *before,
			   const struct record *record, const char *absent)
{
	bool negative = record->has_ret && record->ret < 0;

	put_text(writer, before);
	put_count_or(writer, negative ? "-" : "", record->has_ret,
		     negative ? -(__u64)record->ret : (__u64)record->ret, absent);
}

static inline void put_value(const struct record_writer *writer, const char *before,
			     const struct record *record, const struct column *column,
			     const char *absent)
{
	put_count_or(writer, before, record->valid >> column->index & 1,
		     record->values[column->index], absent);
}
