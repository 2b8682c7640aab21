// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/tree.h"

#include <errno.h>

#include "host/ksyms.h"
#include "method/sample/sampler.h"

struct annotated {
	const struct target *target;
	const char *refusal;
	struct prog_lines lines;
};

struct sample_tree {
	struct probe probe;
	struct sampler *sampler;
	const struct metric *metric;
	size_t metric_index;
	struct annotated *progs;
	size_t count;
	struct ksyms ksyms;
	struct notes notes;
	struct call_node recent; /* since the last read, not yet scaled */
	struct call_node kept;
};

static const char unknown_function[] = "[unknown]";

static void take_sample(void *context, const struct sample *sample)
{
	struct sample_tree *self = context;
	struct tick tick = { .value = sample->weight, .samples = 1 };
	struct call_node *node = &self->recent;

	tick_add(&node->total, tick);
	for (size_t i = sample->depth; i--;) {
		const struct sample_frame *frame = &sample->frames[i];
		const struct annotated *prog = frame->code ? frame->code->owner : NULL;
		const struct source_line *line;
		const char *name;

		if (!prog) {
			name = ksyms_find(&self->ksyms, frame->address) ?: unknown_function;
			node = call_enter(node, (struct call_site){ CALL_KERNEL, name, NULL },
					  tick);
			continue;
		}
		line = prog_lines_find(&prog->lines, frame->address);
		node = call_enter(node, (struct call_site){ CALL_FUNC, line->function, NULL },
				  tick);
		node = call_enter(node, (struct call_site){ CALL_LINE, NULL, line }, tick);
	}
}

static void add_program(const struct sample_tree *self, const struct annotated *prog,
			struct annotation *annotation)
{
	struct annotated_prog *added = vec_push(&annotation->progs);

	added->target = prog->target;
	added->error = prog->refusal;
	if (prog->refusal)
		return;
	sampler_add_notes(self->sampler, target_prog(prog->target), &added->notes);
	if (!prog->lines.has_places)
		notes_add(&added->notes, NOTE_NO_LINES,
			  "it has no line information; build it with -g, and keep its BTF");
	else if (!prog->lines.has_text)
		notes_add(
			&added->notes, NOTE_NO_SOURCE,
			"its BTF has line numbers but no text, as after -fdebug-prefix-map; look them up in its source");
}

int sample_tree_read(struct sample_tree *tree, bool restart, struct annotation *annotation)
{
	struct coverage coverage;
	int err;

	sampler_service(tree->sampler, false);
	err = sampler_settle(tree->sampler, tree->metric_index, &coverage);
	if (err)
		return err;
	call_merge(&tree->kept, &tree->recent, coverage.scale);
	call_clear(&tree->recent);
	call_merge(&annotation->root, &tree->kept, 1);
	if (restart)
		call_clear(&tree->kept);
	annotation->metric = tree->metric;
	notes_merge(&annotation->notes, &tree->notes);
	for (size_t i = 0; i < tree->count; i++)
		add_program(tree, &tree->progs[i], annotation);
	annotation_sum_up(annotation);
	return 0;
}

static int tree_read(struct probe *probe, struct snapshot *snapshot)
{
	(void)probe;
	(void)snapshot;
	return 0;
}

static int tree_start(struct probe *probe)
{
	sampler_start(container_of(probe, struct sample_tree, probe)->sampler);
	return 0;
}

static int tree_service(struct probe *probe)
{
	sampler_service(container_of(probe, struct sample_tree, probe)->sampler, false);
	return 0;
}

static bool tree_finished(const struct probe *probe)
{
	const struct sample_tree *self = container_of(probe, struct sample_tree, probe);

	for (size_t i = 0; i < self->count; i++) {
		const struct annotated *prog = &self->progs[i];

		if (!prog->refusal && !sampler_is_gone(self->sampler, prog->target->id))
			return false;
	}
	return true;
}

static void tree_stop(struct probe *probe)
{
	sampler_stop(container_of(probe, struct sample_tree, probe)->sampler);
}

static void tree_free(struct probe *probe)
{
	struct sample_tree *self = container_of(probe, struct sample_tree, probe);

	sampler_freep(&self->sampler);
	for (size_t i = 0; i < self->count; i++)
		prog_lines_clear(&self->progs[i].lines);
	free(self->progs);
	ksyms_clear(&self->ksyms);
	notes_clear(&self->notes);
	call_clear(&self->recent);
	call_clear(&self->kept);
	free(self);
}
DEFINE_CLEANUP(struct probe *, tree_free)

static const struct probe_ops tree_ops = {
	.read = tree_read,
	.start = tree_start,
	.service = tree_service,
	.finished = tree_finished,
	.stop = tree_stop,
	.free = tree_free,
};

static int choose_metric(struct sample_tree *self, struct probe_config *config)
{
	struct metric_set *metrics = &config->metrics;
	AUTO_FREE char *missing = sampler_try_metric(&metrics->items[0]);

	if (missing && !metrics->defaulted) {
		int err = probe_step_down(config, "cannot sample %s, so time takes its place: %s",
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

static int add_targets(struct sample_tree *self, const struct probe_config *config,
		       const struct targets *targets)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	const struct annotated *refused = NULL;
	size_t usable = 0;

	self->progs = xcalloc(targets->count, sizeof(*self->progs));
	vec_for(target, targets) {
		struct annotated *added = &self->progs[self->count++];
		const struct prog *prog = target_prog(*target);

		added->target = *target;
		added->refusal = (*target)->error ?: sampler_refusal(prog);
		if (added->refusal) {
			refused = refused ?: added;
			continue;
		}
		usable++;
		prog_lines_read(survey, *target, &added->lines);
		for (size_t i = 0; i < prog->funcs.count; i++)
			sampler_add_code(self->sampler, prog, i, added);
	}
	if (!refused)
		return 0;
	if (!usable)
		return log_err(-ENODATA, "cannot sample %s: %s", refused->target->name,
			       refused->refusal);
	return probe_step_down(config, "cannot sample %s: %s", refused->target->name,
			       refused->refusal);
}

int sample_tree_open(struct probe_config *config, const struct targets *targets,
		     struct probes *probes, struct sample_tree **out)
{
	struct sample_tree *self = xcalloc(1, sizeof(*self));
	AUTO(tree_freep) struct probe *probe = &self->probe;
	int err;

	probe->ops = &tree_ops;
	err = sampler_new(take_sample, self, &self->sampler);
	err = err ?: add_targets(self, config, targets) ?: choose_metric(self, config);
	if (err)
		return err;
	if (ksyms_read(KSYMS_PATH, &self->ksyms) || !self->ksyms.count)
		notes_add(&self->notes, NOTE_NO_KERNEL_NAMES,
			  "kernel functions have no names, since " KSYMS_PATH " gives none");
	probe->fd = sampler_fd(self->sampler);
	*vec_push(probes) = take_ptr(probe);
	*out = self;
	return 0;
}
