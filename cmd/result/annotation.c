// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/annotation.h"

#include <math.h>

#include "perf/liveness.h"
#include "result/estimate.h"

/* The samples at or below a node that have not passed into another BPF function. */
static struct sample_sum own_cost(const struct call_node *node)
{
	struct sample_sum cost = call_self(node);

	vec_for(child, &node->children) {
		if (child->site.kind == CALL_KERNEL)
			sample_sum_add(&cost, own_cost(child));
	}
	return cost;
}

static struct annotated_line *find_line(struct annotation *annotation,
					const struct source_line *source)
{
	struct annotated_prog *prog = annotation->progs.items;
	struct annotated_line *added;

	while (prog->target != source->target)
		prog++;
	vec_for(line, &prog->lines) {
		if (line->line == source)
			return line;
	}
	added = vec_push(&prog->lines);
	added->line = source;
	return added;
}

static void add_call(struct annotated_line *line, const char *name, struct sample_sum cost)
{
	if (!cost.samples)
		return;
	vec_for(call, &line->calls) {
		if (!strcmp(call->name, name)) {
			sample_sum_add(&call->cost, cost);
			return;
		}
	}
	*vec_push(&line->calls) = (struct annotated_call){ name, cost };
}

/* The lines on the way from the root to a node. */
struct path {
	const struct source_line *line;
	const struct path *outer;
};

static bool path_has(const struct path *path, const struct source_line *line)
{
	while (path && path->line != line)
		path = path->outer;
	return path;
}

static void collect(struct annotation *annotation, const struct call_node *node,
		    const struct path *outer)
{
	struct path path = { node->site.line, outer };

	if (path.line) {
		struct annotated_line *line = find_line(annotation, path.line);

		sample_sum_add(&line->cost, own_cost(node));
		/* An interrupt can run a program on top of itself. */
		if (!path_has(outer, path.line))
			sample_sum_add(&line->total, node->total);
		vec_for(child, &node->children) {
			if (child->site.kind == CALL_KERNEL)
				add_call(line, child->site.name, own_cost(child));
		}
	}
	vec_for(child, &node->children)
		collect(annotation, child, &path);
}

static int compare_calls(const void *a, const void *b)
{
	const struct annotated_call *left = a;
	const struct annotated_call *right = b;

	return COMPARE(right->cost.value, left->cost.value) ?: strcmp(left->name, right->name);
}

static int compare_lines(const void *a, const void *b)
{
	const struct annotated_line *left = a;
	const struct annotated_line *right = b;

	/* A program's lines lie in one array, by function and line number. */
	return COMPARE(right->cost.value, left->cost.value) ?: COMPARE(left->line, right->line);
}

static int compare_progs(const void *a, const void *b)
{
	const struct annotated_prog *left = a;
	const struct annotated_prog *right = b;

	return COMPARE(right->cost.value, left->cost.value)
		       ?: COMPARE(left->target->index, right->target->index);
}

void annotation_sum_up(struct annotation *annotation)
{
	bool sampled = false;

	collect(annotation, &annotation->root, NULL);
	vec_for(prog, &annotation->progs) {
		vec_for(line, &prog->lines) {
			sample_sum_add(&prog->cost, line->cost);
			vec_sort(&line->calls, compare_calls);
		}
		vec_sort(&prog->lines, compare_lines);
		if (!prog->lines.count && !prog->error)
			notes_add(
				&prog->notes, NOTE_NO_SAMPLES,
				"no sample fell in it: it did not run, or too little for so short a time");
		sampled |= prog->lines.count != 0;
	}
	if (!sampled && annotation->metric->unproven)
		notes_add(&annotation->notes, NOTE_DEAD_COUNTER, "%s: " COUNTER_UNPROVEN,
			  annotation->metric->name);
	vec_sort(&annotation->progs, compare_progs);
	call_sort(&annotation->root);
}

double annotation_share(const struct annotation *annotation, struct sample_sum sum)
{
	__u64 all = annotation->root.total.value;

	return all ? (double)sum.value / (double)all : NAN;
}

/* Wilson's interval, which unlike the normal one has a width at 0% and 100%. */
void annotation_ci95(const struct annotation *annotation, struct sample_sum sum, double ci95[2])
{
	double share = annotation_share(annotation, sum);
	double count = (double)annotation->root.total.samples;
	double pull;
	double half;

	if (isnan(share)) {
		ci95[0] = ci95[1] = NAN;
		return;
	}
	pull = Z_95 * Z_95 / count;
	half = sqrt(pull * share * (1 - share) + pull * pull / 4);
	ci95[0] = fmin(fmax((share + pull / 2 - half) / (1 + pull), 0), share);
	ci95[1] = fmax(fmin((share + pull / 2 + half) / (1 + pull), 1), share);
}

bool annotation_shows(const struct annotated_prog *prog)
{
	return prog->lines.count || prog->target->named || prog->error;
}

void annotation_clear(struct annotation *annotation)
{
	vec_for(prog, &annotation->progs) {
		vec_for(line, &prog->lines)
			vec_free(&line->calls);
		vec_free(&prog->lines);
		notes_clear(&prog->notes);
	}
	vec_free(&annotation->progs);
	call_clear(&annotation->root);
	notes_clear(&annotation->notes);
}
