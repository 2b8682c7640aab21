// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/tree.h"

#include <errno.h>

#include "host/ksyms.h"
#include "method/sample/interrupts.h"
#include "method/sample/sampler.h"
#include "perf/liveness.h"
#include "target/prog/call_sites.h"

struct annotated {
	const struct target *target;
	const char *refusal;
	struct tracked *tracked; /* unless it was refused */
	struct prog_lines lines;
	struct call_sites sites;
};

struct sample_tree {
	struct method method;
	struct sampler *sampler;
	const struct metric *metric;
	size_t metric_index;
	VEC(struct annotated *) progs;
	size_t attached; /* the first so many of them */
	const struct program_objects *objects;
	size_t in_object; /* how many of the programs they have */
	struct ksyms ksyms;
	struct names names; /* of helpers with their maps */
	struct notes notes;
	struct call_node recent; /* since the last read, not yet scaled */
	struct call_node kept;
};

static const char unknown_function[] = "[unknown]";

/* A kernel function, with its map if the frame above it is a program's call on one. */
static const char *name_function(struct sample_tree *self, const struct sample_frame *frame)
{
	const char *name = ksyms_find(&self->ksyms, frame->address) ?: unknown_function;
	const struct annotated *prog = frame[1].code ? frame[1].code->owner : NULL;
	const struct helper_call *call =
		prog ? call_sites_find(&prog->sites, frame[1].address) : NULL;
	AUTO_FREE char *with_map = NULL;

	if (!call || !call->map_name)
		return name;
	with_map = xasprintf("%s" ANNOTATION_ON_MAP "%s", name, call->map_name);
	return names_intern(&self->names, with_map);
}

static void take_sample(void *context, const struct sample *sample)
{
	struct sample_tree *self = context;
	struct sample_sum tick = { .value = sample->weight, .samples = 1 };
	struct call_node *node = &self->recent;

	sample_sum_add(&node->total, tick);
	for (size_t i = sample->depth; i--;) {
		const struct sample_frame *frame = &sample->frames[i];
		const struct annotated *prog = frame->code ? frame->code->owner : NULL;
		const struct line_span *span;
		const char *name;

		if (!prog) {
			name = name_function(self, frame);
			node = call_enter(node, (struct call_site){ CALL_KERNEL, name, NULL },
					  tick);
			continue;
		}
		span = prog_lines_find(&prog->lines, frame->address);
		name = span->line->function;
		node = call_enter(node, (struct call_site){ CALL_FUNC, span->function, NULL },
				  tick);
		node = call_enter_frames(node, span->inlined, tick);
		if (node->site.name != name)
			node = call_enter(node, (struct call_site){ CALL_FUNC, name, NULL }, tick);
		node = call_enter(node, (struct call_site){ CALL_LINE, NULL, span->line }, tick);
	}
}

void sample_tree_use_objects(struct method *method, const struct program_objects *objects)
{
	((struct sample_tree *)method)->objects = objects;
}

static void add_program(const struct sample_tree *self, const struct annotated *prog,
			struct annotation *annotation)
{
	struct annotated_prog *added = vec_push(&annotation->progs);
	enum interrupts interrupts = sampler_sees_interrupts_off(self->sampler, self->metric_index)
					     ? INTERRUPTS_ON
					     : interrupts_of(prog->target);

	added->target = prog->target;
	added->error = prog->refusal ?: interrupts == INTERRUPTS_OFF ? INTERRUPTS_OFF_ERROR : NULL;
	if (!prog->refusal && interrupts != INTERRUPTS_ON)
		notes_add(&added->notes, NOTE_INTERRUPTS_OFF, "%s",
			  added->error ?: INTERRUPTS_OFF_NOTE);
	if (added->error)
		return;
	vec_for(note, &prog->target->notes) {
		if (note->id == NOTE_SHARED_PROGRAM)
			notes_add(&added->notes, note->id, "%s", note->text);
	}
	if (prog->target->late)
		notes_add(&added->notes, NOTE_LATE_ATTACH, PROG_LATE_NOTE);
	sampler_add_notes(self->sampler, prog->tracked->gone, &added->notes);
	if (!prog->lines.has_places)
		notes_add(&added->notes, NOTE_NO_LINES, NO_LINES_NOTE);
	else if (!prog->lines.has_text)
		notes_add(&added->notes, NOTE_NO_SOURCE, NO_SOURCE_NOTE);
}

int sample_tree_read(struct method *method, bool restart, struct annotation *annotation)
{
	struct sample_tree *tree = (struct sample_tree *)method;
	struct coverage coverage;
	int err;

	sampler_service(tree->sampler);
	err = sampler_settle(tree->sampler, tree->metric_index, &coverage);
	if (err)
		return err;
	call_merge(&tree->kept, &tree->recent, coverage.scale * (tree->metric->scale ?: 1));
	call_clear(&tree->recent);
	call_merge(&annotation->root, &tree->kept, 1);
	if (restart)
		call_clear(&tree->kept);
	annotation->metric = tree->metric;
	notes_merge(&annotation->notes, &tree->notes);
	vec_for(prog, &tree->progs)
		add_program(tree, *prog, annotation);
	annotation_sum_up(annotation);
	vec_for(prog, &annotation->progs) {
		if (!annotation_shows(prog) && notes_have(&prog->notes, NOTE_INTERRUPTS_OFF))
			notes_add(
				&annotation->notes, NOTE_INTERRUPTS_OFF,
				"programs that got no sample may run with interrupts off, where only an x86 PMU takes one");
	}
	return 0;
}

static int tree_start(struct method *method)
{
	struct sample_tree *self = (struct sample_tree *)method;
	int err = 0;

	vec_for(prog, &self->progs)
		err = err ?: (*prog)->tracked ? tracked_look((*prog)->tracked) : 0;
	sampler_start(self->sampler);
	return err;
}

static int tree_service(struct method *method)
{
	sampler_service(((struct sample_tree *)method)->sampler);
	return 0;
}

static bool tree_finished(const struct method *method)
{
	vec_for(prog, &((const struct sample_tree *)method)->progs) {
		if ((*prog)->tracked && !(*prog)->tracked->gone)
			return false;
	}
	return true;
}

static void tree_stop(struct method *method)
{
	sampler_stop(((struct sample_tree *)method)->sampler);
}

static void tree_clear(struct method *method)
{
	struct sample_tree *self = (struct sample_tree *)method;

	sampler_freep(&self->sampler);
	vec_for(prog, &self->progs) {
		prog_lines_clear(&(*prog)->lines);
		call_sites_clear(&(*prog)->sites);
		if ((*prog)->tracked)
			tracker_remove(method->config->tracker, (*prog)->tracked);
		free(*prog);
	}
	vec_free(&self->progs);
	ksyms_clear(&self->ksyms);
	names_clear(&self->names);
	notes_clear(&self->notes);
	call_clear(&self->recent);
	call_clear(&self->kept);
}

static int choose_metric(struct sample_tree *self, struct method_config *config)
{
	struct metric_set *metrics = &config->metrics;
	AUTO_FREE char *missing = NULL;

	metric_put_to_test(&metrics->items[0], MODE_KERNEL);
	missing = sampler_try_metric(&metrics->items[0]);
	if (missing && (!metrics->defaulted || metrics->items[0].dead)) {
		int err = step_down(config, "cannot sample %s, so time takes its place: %s",
				    metrics->items[0].name, missing);

		if (err)
			return err;
		notes_add(&self->notes, NOTE_FALLBACK, "%s cannot be sampled: %s",
			  metrics->items[0].name, missing);
	}
	self->metric_index = missing ? metric_set_ensure(metrics, "time") : 0;
	self->metric = &metrics->items[self->metric_index];
	return sampler_add_metric(self->sampler, metrics, self->metric_index, 1);
}

static void tree_add_target(struct method *method, struct target *target)
{
	struct annotated prog = {
		.target = target,
		.refusal = target->error ?: sampler_refusal(target_prog(target)),
	};

	*vec_push(&((struct sample_tree *)method)->progs) = xmemdup(&prog, sizeof(prog));
}

static int read_lines(struct sample_tree *self, struct prog_scan *scan, struct annotated *prog)
{
	int err = program_objects_read_lines(self->objects, scan, prog->target, &prog->lines);

	self->in_object += !err;
	if (err != -ENOENT)
		return err;
	prog_lines_read(scan, prog->target, NULL, &prog->lines);
	return 0;
}

static int tree_attach(struct method *method)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	struct sample_tree *self = (struct sample_tree *)method;
	const struct annotated *refused = NULL;
	size_t usable = self->attached;

	while (self->attached < self->progs.count) {
		struct annotated *prog = self->progs.items[self->attached++];
		int err;

		if (prog->refusal) {
			refused = refused ?: prog;
			continue;
		}
		usable++;
		prog->tracked = tracker_add(method->config->tracker, prog->target->id, prog->target,
					    HOLD_ALWAYS);
		err = read_lines(self, scan, prog);
		if (err)
			return err;
		call_sites_read(target_prog(prog->target), &self->ksyms, &prog->sites);
		vec_for(func, &target_prog(prog->target)->funcs)
			sampler_add_code(self->sampler, prog->tracked, func, prog);
	}
	if (self->objects->count && usable && !self->in_object)
		return log_err(
			-EINVAL,
			"%s is not the loaded program: it has none called %s; give the file that it was loaded from",
			self->objects->items->file.path, self->progs.items[0]->target->name);
	if (!refused)
		return 0;
	if (!usable)
		return log_err(-ENODATA, "cannot sample %s: %s", refused->target->name,
			       refused->refusal);
	return step_down(method->config, "cannot sample %s: %s", refused->target->name,
			 refused->refusal);
}

static int tree_open(struct method *method)
{
	struct sample_tree *self = (struct sample_tree *)method;
	int err = sampler_new(take_sample, self, &self->sampler)
			  ?: choose_metric(self, method->config);

	if (err)
		return err;
	if (ksyms_read(KSYMS_PATH, &self->ksyms) || !self->ksyms.count)
		notes_add(&self->notes, NOTE_NO_KERNEL_NAMES,
			  "kernel functions have no names, since " KSYMS_PATH " gives none");
	method->fd = sampler_fd(self->sampler);
	return 0;
}

const struct method_ops sample_tree_method = {
	.name = "sample",
	.size = sizeof(struct sample_tree),
	.open = tree_open,
	.add_target = tree_add_target,
	.attach = tree_attach,
	.start = tree_start,
	.service = tree_service,
	.finished = tree_finished,
	.stop = tree_stop,
	.clear = tree_clear,
};
