// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/sample.h"

#include <errno.h>

#include "base/clock.h"
#include "host/caps.h"
#include "method/sample/interrupts.h"
#include "method/sample/state.h"
#include "perf/liveness.h"
#include "target/prog/map_args.h"

static struct stage *frame_stage(const struct sampling *self, const struct sample_frame *frame)
{
	return frame->code ? stages_find(self, frame->code->tracked->id) : NULL;
}

/* A helper that takes no map has no id, so its name's address tells it from the others. */
static struct slice slice_of_call(const struct helper_call *call)
{
	if (!call || call->map == MAP_UNKNOWN)
		return (struct slice){ .key = SLICE_UNKNOWN };
	if (call->map == MAP_NONE)
		return (struct slice){ -(__s64)(uintptr_t)call->helper,
				       .name = (char *)call->helper };
	return (struct slice){ call->map, (char *)call->map_name, .type = call->map_type };
}

/* The innermost frame that is the target's own, or of one of its stages, decides. */
static void bill_code(struct sampling *self, struct sampled *sampled, const struct sample *sample)
{
	const bool *by = self->method.config->by;

	for (size_t i = 0; i < sample->depth; i++) {
		struct stage *stage = frame_stage(self, &sample->frames[i]);
		struct slice like;

		if (!stage || !stage_is_in(stage, sampled))
			continue;
		if (!stage->has_samples && by[BY_MAP])
			call_sites_read(target_prog(stage_target(stage)), &self->ksyms,
					&stage->sites);
		stage->has_samples = true;
		like = (struct slice){ .key = stage->id, .name = stage_target(stage)->name };
		if (by[BY_CALLEE] && sampled->target->kind->is_program)
			sample_slices_add_to(&sampled->slices, BY_CALLEE, &like, sample);
		like = slice_of_call(call_sites_find(&stage->sites, sample->frames[i].address));
		if (by[BY_MAP] && i)
			sample_slices_add_to(&sampled->slices, BY_MAP, &like, sample);
		return;
	}
}

static void bill(struct sampling *self, struct sampled *sampled, const struct sample *sample,
		 size_t frame, bool *innermost)
{
	struct share *share;

	if (!sampled || sampled->ended || sampled->last_sample == self->samples)
		return;
	share = &sampled->shares[sample->metric];
	sampled->last_sample = self->samples;
	sampled->has_callees |= !*innermost;
	share->weight += sample->weight;
	share->callees += *innermost ? 0 : sample->weight;
	share->tally.samples++;
	*innermost = false;
	sample_slices_add(&sampled->slices, self->method.config, sample, frame);
	bill_code(self, sampled, sample);
}

static const struct owners *frame_owners(const struct sample_frame *frame)
{
	static const struct owners none;

	return frame->code && frame->code->owner ? frame->code->owner : &none;
}

static void take_sample(void *context, const struct sample *sample)
{
	struct sampling *self = context;
	bool innermost = true;

	self->samples++;
	for (size_t i = 0; i < sample->depth; i++)
		bill(self, frame_owners(&sample->frames[i])->func, sample, i, &innermost);
	/* The entry function is not in the stack of a timer's callback, or where the walk broke. */
	for (size_t i = 0; i < sample->depth; i++)
		bill(self, frame_owners(&sample->frames[i])->prog, sample, i, &innermost);
	for (size_t i = 0; i < sample->depth; i++) {
		const struct stage *stage = frame_stage(self, &sample->frames[i]);

		for (size_t j = 0; stage && j < stage->rows.count; j++) {
			if (stage->rows.items[j]->has_chain)
				bill(self, stage->rows.items[j], sample, i, &innermost);
		}
	}
}

static int sample_start(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	int err = 0;

	sampler_start(self->sampler);
	vec_for(stage, &self->stages) {
		if (!(*stage)->started)
			err = entries_restart(&(*stage)->entries) ?: err;
		(*stage)->started = true;
	}
	for (; self->started < self->targets.count; self->started++)
		err = entries_restart(&self->targets.items[self->started]->entries) ?: err;
	return err;
}

static bool sample_finished(const struct method *method)
{
	vec_for(sampled, &((const struct sampling *)method)->targets) {
		if (!(*sampled)->refusal && !(*sampled)->ended)
			return false;
	}
	return true;
}

static void sample_stop(struct method *method)
{
	struct sampling *self = (struct sampling *)method;

	turns_end(self);
	fd_close(&self->turns.timer_fd);
	sampler_stop(self->sampler);
}

static void sampled_free(struct sampling *self, struct sampled *sampled)
{
	turns_end(self);
	stages_remove(self, sampled);
	entries_clear(&sampled->entries, &self->entry_progs);
	sample_slices_clear(&sampled->slices);
	free(sampled->owners);
	free(sampled);
}

static void sample_remove_target(struct method *method, const struct target *target)
{
	struct sampling *self = (struct sampling *)method;

	for (size_t i = self->targets.count; i--;) {
		struct sampled **sampled = &self->targets.items[i];

		if ((*sampled)->target->id != target->id)
			continue;
		sampler_forget_code(self->sampler, (*sampled)->tracked, true);
		sampled_free(self, *sampled);
		vec_erase(&self->targets, sampled);
		self->attached -= i < self->attached;
		self->started -= i < self->started;
	}
}

static void sample_clear(struct method *method)
{
	struct sampling *self = (struct sampling *)method;

	turns_clear(self);
	fd_close(&self->stats_fd);
	while (self->targets.count)
		sampled_free(self, self->targets.items[--self->targets.count]);
	vec_free(&self->targets);
	vec_free(&self->entry_progs);
	vec_free(&self->stages);
	sampler_freep(&self->sampler);
	ksyms_clear(&self->ksyms);
	metric_plan_clear(&self->plan);
}

/* What holds for tail calls under the other methods is the other way round here. */
static void restate_notes(struct target *target)
{
	AUTO(notes_clear) struct notes stated = target->notes;

	target->notes = (struct notes){};
	vec_for(note, &stated) {
		if (note->id == NOTE_INCLUDES_TAIL_CALLS)
			notes_add(
				&target->notes, NOTE_EXCLUDES_TAIL_CALL,
				"the function that makes a tail call leaves the stack, so its cost leaves out the program that it calls");
		else
			notes_add(&target->notes, note->id, "%s", note->text);
	}
}

static void sample_add_target(struct method *method, struct target *target)
{
	struct sampled sampled = {
		.target = target,
		.refusal = target->error ?: sampler_refusal(target_prog(target)),
	};

	*vec_push(&((struct sampling *)method)->targets) = xmemdup(&sampled, sizeof(sampled));
}

static void add_chain(struct sampling *self, struct sampled *sampled, struct prog_scan *scan,
		      const struct prog_chain *chain)
{
	sampled->tracked =
		entries_add(&sampled->entries, &self->entry_progs, scan, chain, sampled->target->id)
			->tracked;
	if (has_stages(self))
		stages_add(self, sampled, scan, chain);
}

/* Gives the sampler the code of a program, unless an earlier one of its targets has done so. */
static void add_code(struct sampling *self, struct sampled *first)
{
	const struct prog *prog = target_prog(first->target);

	for (size_t i = self->attached; i < self->targets.count; i++) {
		struct sampled *sampled = self->targets.items[i];

		if (sampled->target->id != prog->id || sampled->refusal)
			continue;
		if (!first->owners && sampled != first)
			return;
		first->owners = first->owners ?: xcalloc(prog->funcs.count, sizeof(*first->owners));
		first->owners[target_prog_func(sampled->target) - prog->funcs.items].func = sampled;
	}
	for (size_t i = 0; first->owners && i < prog->funcs.count; i++) {
		first->owners[i].prog = first->owners[0].func;
		if (first->owners[i].func)
			first->owners[i].func->whole = first->owners[0].func;
		sampler_add_code(self->sampler, first->tracked, &prog->funcs.items[i],
				 &first->owners[i]);
	}
}

static int sample_attach(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(scan);

	for (size_t i = self->attached; i < self->targets.count; i++) {
		struct sampled *sampled = self->targets.items[i];

		if (!sampled->refusal) {
			add_chain(self, sampled, scan, chain);
			add_code(self, sampled);
		}
		if (!sampled->has_chain)
			restate_notes(sampled->target);
	}
	self->attached = self->targets.count;
	backoff_hurry(&self->callers);
	return 0;
}

/* A loader fills its arrays after it has loaded the programs, and may change them at any time. */
static int find_new_links(struct sampling *self)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(scan);

	for (size_t i = 0; i < self->started; i++) {
		struct sampled *sampled = self->targets.items[i];

		if (!sampled->refusal && !sampled->ended &&
		    (sampled->has_chain || prog_scan_in_array(scan, sampled->target->id)))
			add_chain(self, sampled, scan, chain);
	}
	return self->started == self->targets.count ? sample_start(&self->method) : 0;
}

static int sample_service(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	bool may_change = method->config->follows || has_stages(self);
	int err = 0;

	vec_for(sampled, &self->targets) {
		sampled_count_runs(*sampled);
		may_change |= target_prog((*sampled)->target)->tail_call_target;
	}
	turns_service(self);
	sampler_service(self->sampler);
	/* A look at the whole machine would make a turn longer. */
	if (may_change && !self->turns.count && backoff_begin(&self->callers)) {
		err = find_new_links(self);
		backoff_end(&self->callers);
	}
	return err;
}

static int open_events(struct sampling *self, struct method_config *config)
{
	struct metric_set *metrics = &config->metrics;
	size_t usable = 0;
	int err;

	metrics_put_to_test(metrics, MODE_KERNEL);
	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source != METRIC_RUNS)
			self->plan.missing[i] = sampler_try_metric(&metrics->items[i]);
	}
	/* As a fallback, it has said already that it gives less. */
	err = metric_plan_settle(&self->plan, config,
				 config->method == METHOD_SAMPLE ? "sample" : NULL);
	for (size_t i = 0; !err && i < self->plan.count; i++)
		usable += is_sampled(self, i);
	for (size_t i = 0; !err && i < self->plan.count; i++)
		err = is_sampled(self, i) ? sampler_add_metric(self->sampler, metrics, i, usable)
					  : 0;
	return err;
}

static int sample_open(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	AUTO_FREE char *why = NULL;
	int err;

	self->stats_fd = self->turns.timer_fd = -1;
	self->entry_progs.tracker = method->config->tracker;
	self->callers = (struct backoff){ .max_ns = NS_PER_S, .duty = 100 };
	err = sampler_new(take_sample, self, &self->sampler);
	if (!err && method->config->by[BY_CGROUP])
		self->no_cgroups = sampler_add_cgroups(self->sampler);
	if (self->no_cgroups)
		err = step_down(method->config, "leaving out by_cgroup: %s", self->no_cgroups);
	/* A stage without samples is taken not to have run, so those of a rarer event will not do.
	 */
	if (method->config->by[BY_CALLEE] &&
	    metric_set_find(&method->config->metrics, "cycles") < 0)
		metric_set_ensure(&method->config->metrics, "time");
	err = err ?: open_events(self, method->config) ?: turns_open(self);
	if (err)
		return err;
	if (method->config->by[BY_MAP])
		ksyms_read(KSYMS_PATH, &self->ksyms);
	for_each_dimension(by) {
		if (sample_slices_wanted(method->config, by) && dimension_rule(by).of_task)
			sampler_find_interrupts(self->sampler);
	}
	method->fd = sampler_fd(self->sampler);
	why = stats_enable(&self->stats_fd);
	return why ? log_err(-EPERM, "cannot count the entry programs' runs: %s", why) : 0;
}

static char *sample_try_machine(void)
{
	static const struct metric clock = { .source = METRIC_PERF,
					     .type = PERF_TYPE_SOFTWARE,
					     .config = { PERF_COUNT_SW_CPU_CLOCK } };
	AUTO_FREE char *missing = caps_missing(NEED_SYS_ADMIN);

	return missing ? xasprintf("sampling needs %s; run as root", missing)
		       : counter_try(&clock, MODE_KERNEL);
}

static char *sample_try_target(const struct target *target)
{
	return xstrdup(interrupts_of(target) == INTERRUPTS_OFF
			       ? INTERRUPTS_OFF_ERROR
			       : sampler_refusal(target_prog(target)));
}

const struct method_ops sample_method = {
	.name = "sample",
	.code = CODE_BPF,
	.abilities = ABILITY_ANY_METRIC,
	.fallback = "estimated from samples",
	.size = sizeof(struct sampling),
	.try_machine = sample_try_machine,
	.try_target = sample_try_target,
	.open = sample_open,
	.add_target = sample_add_target,
	.attach = sample_attach,
	.start = sample_start,
	.remove_target = sample_remove_target,
	.service = sample_service,
	.finished = sample_finished,
	.stop = sample_stop,
	.read = sample_read,
	.clear = sample_clear,
};

void sample_add_subprogs(const struct args *args, struct targets *targets, size_t first)
{
	for (size_t i = first, count = targets->count; i < count; i++) {
		if (!targets->items[i]->kind->is_program)
			continue;
		if (!args->subprogs.count)
			prog_add_subprogs(targets->items[i], "*", targets);
		vec_for(glob, &args->subprogs)
			prog_add_subprogs(targets->items[i], *glob, targets);
	}
}
