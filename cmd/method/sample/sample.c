// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/sample.h"

#include <errno.h>
#include <math.h>

#include "method/sample/sampler.h"
#include "method/stats.h"
#include "target/prog/chain.h"

/* With fewer samples, the 95% interval is wider than a third of the estimate either way. */
#define FEW_SAMPLES 35
/* The 95% upper bound of a Poisson count of which none was seen. */
#define UNSEEN_SAMPLES 3

/* One metric of one target. */
struct share {
	__u64 weight; /* since the last read */
	__u64 callees; /* the part of it in other targets that this one called */
	struct tally tally; /* up to the last read */
	double ci95_half;
};

struct sampled {
	const struct target *target;
	const char *refusal;
	struct prog_ids entries; /* the programs whose runs can lead here, its own among them */
	bool has_callees;
	bool ended; /* an entry program is gone, and its successor's runs would not be counted */
	__u64 run_cnt;
	__u64 read_run_cnt;
	__u64 last_sample;
	struct share shares[METRIC_SLOTS];
};

/* The targets that one function's code belongs to. Either may be NULL. */
struct owners {
	struct sampled *func;
	struct sampled *prog;
};

struct sample_probe {
	struct probe probe;
	const struct probe_config *config;
	struct sampler *sampler;
	struct stats *stats;
	VEC(struct sampled) targets;
	VEC(struct owners *) owners; /* for each program, an array by function */
	struct targets callers; /* for their names */
	size_t metric_count;
	char *missing[METRIC_SLOTS];
	__u64 samples;
};

static void bill(struct sample_probe *self, struct sampled *sampled, const struct sample *sample,
		 bool *innermost)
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
}

static const struct owners *frame_owners(const struct sample_frame *frame)
{
	static const struct owners none;

	return frame->code ? frame->code->owner : &none;
}

static void take_sample(void *context, const struct sample *sample)
{
	struct sample_probe *self = context;
	bool innermost = true;

	self->samples++;
	for (size_t i = 0; i < sample->depth; i++)
		bill(self, frame_owners(&sample->frames[i])->func, sample, &innermost);
	/* The entry function is not in the stack of a timer's callback, or where the walk broke. */
	for (size_t i = 0; i < sample->depth; i++)
		bill(self, frame_owners(&sample->frames[i])->prog, sample, &innermost);
}

/* The kernel counts a run for the program that it began in, and for no other. */
static void count_runs(struct sample_probe *self)
{
	vec_for(sampled, &self->targets) {
		if (sampled->refusal || sampled->ended)
			continue;
		sampled->run_cnt = 0;
		vec_for(id, &sampled->entries) {
			__u64 runs = sampler_runs(self->sampler, *id);

			sampled->run_cnt += runs;
			sampled->ended |= sampler_is_gone(self->sampler, *id) &&
					  (runs || *id == sampled->target->id);
		}
	}
}

static int settle_metric(struct sample_probe *self, size_t metric)
{
	struct coverage coverage;
	int err = sampler_settle(self->sampler, metric, &coverage);

	vec_for(sampled, &self->targets) {
		struct share *share = &sampled->shares[metric];
		__u64 runs = sampled->run_cnt - sampled->read_run_cnt;

		share->tally.count = sampled->run_cnt;
		share->tally.sum += llround((double)share->weight * coverage.scale);
		share->tally.callees += llround((double)share->callees * coverage.scale);
		share->weight = share->callees = 0;
		if (runs)
			share->ci95_half = UNSEEN_SAMPLES * coverage.scale *
					   (double)coverage.period / (double)runs;
	}
	return err;
}

static const char *caller_name(const struct sample_probe *self, __u32 id)
{
	vec_for(caller, &self->callers) {
		if ((*caller)->id == id)
			return (*caller)->name;
	}
	return NULL;
}

static void note_entries(const struct sample_probe *self, const struct sampled *sampled,
			 struct notes *notes)
{
	const struct target *target = sampled->target;
	const char *name = NULL;
	__u32 busiest = 0;
	__u64 most = 0;
	size_t count = 0;

	vec_for(id, &sampled->entries) {
		__u64 runs = sampler_runs(self->sampler, *id);

		count += runs != 0;
		if (runs > most) {
			most = runs;
			busiest = *id;
		}
	}
	if (busiest)
		name = busiest == target->id ? target_prog(target)->name
					     : caller_name(self, busiest);
	if (count > 1)
		notes_add(
			notes, NOTE_PER_ENTRY_RUN,
			"runs are those of %zu entry programs together, most of them of %s (id %u)",
			count, name ?: "a program", busiest);
	else if (count && (busiest != target->id || target->kind == TARGET_SUBPROG))
		notes_add(notes, NOTE_PER_ENTRY_RUN,
			  "runs are those of the entry program, %s (id %u)", name ?: "a program",
			  busiest);
	if (sampled->ended && !sampler_is_gone(self->sampler, target->id))
		notes_add(
			notes, NOTE_UNLOADED,
			"an entry program was unloaded during the run, and the result ends there");
}

static void add_reading(const struct sample_probe *self, const struct sampled *sampled,
			size_t metric, struct series *series)
{
	const struct metric_set *metrics = &self->config->metrics;
	const struct share *share = &sampled->shares[metric];
	struct reading *reading;

	if (self->missing[metric] && metrics->defaulted && metrics->items[metric].on_core_pmu)
		return;
	reading = series_add(series, &metrics->items[metric]);
	if (reading->metric->source == METRIC_RUNS)
		return;
	reading->error = xstrdup(self->missing[metric]);
	if (reading->error || sampled->refusal)
		return;
	reading->tally = share->tally;
	reading->sampled = true;
	reading->ci95_half = share->ci95_half;
	if (!sampled->run_cnt && share->tally.samples && !series->error) {
		series->error = xstrdup(
			"it ran, but no run of an entry program was counted; 'prog annotate' needs none");
		notes_add(&series->notes, NOTE_NO_ENTRY_RUNS, "%s", series->error);
	}
	if (sampled->run_cnt && share->tally.samples < FEW_SAMPLES)
		notes_add(&series->notes, NOTE_FEW_SAMPLES,
			  "few samples of %s fell here, so the estimate is rough; run for longer",
			  reading->metric->name);
}

static void add_series(const struct sample_probe *self, const struct sampled *sampled,
		       struct snapshot *snapshot)
{
	const struct probe_config *config = self->config;
	struct series *series = snapshot_add(snapshot, sampled->target, "sample");

	series->error = xstrdup(sampled->refusal);
	series->run_cnt = sampled->run_cnt;
	series->has_self = sampled->has_callees;
	for (size_t i = 0; i < self->metric_count; i++)
		add_reading(self, sampled, i, series);
	if (sampled->refusal)
		return;
	note_entries(self, sampled, &series->notes);
	sampler_add_notes(self->sampler, target_prog(sampled->target), &series->notes);
	if (config->by[BY_CPU] || config->by[BY_RET])
		notes_add(&series->notes, NOTE_NO_SPLIT,
			  "samples cannot split runs by CPU or by return value");
}

static bool is_sampled(const struct sample_probe *self, size_t metric)
{
	return !self->missing[metric] && self->config->metrics.items[metric].source != METRIC_RUNS;
}

static int sample_read(struct probe *probe, struct snapshot *snapshot)
{
	struct sample_probe *self = container_of(probe, struct sample_probe, probe);

	sampler_service(self->sampler, true);
	count_runs(self);
	for (size_t i = 0; i < self->metric_count; i++) {
		int err = is_sampled(self, i) ? settle_metric(self, i) : 0;

		if (err)
			return err;
	}
	vec_for(sampled, &self->targets) {
		sampled->read_run_cnt = sampled->run_cnt;
		add_series(self, sampled, snapshot);
	}
	return 0;
}

static int sample_start(struct probe *probe)
{
	sampler_start(container_of(probe, struct sample_probe, probe)->sampler);
	return 0;
}

static int sample_service(struct probe *probe)
{
	struct sample_probe *self = container_of(probe, struct sample_probe, probe);

	sampler_service(self->sampler, false);
	count_runs(self);
	return 0;
}

static bool sample_finished(const struct probe *probe)
{
	const struct sample_probe *self = container_of(probe, struct sample_probe, probe);

	vec_for(sampled, &self->targets) {
		if (!sampled->refusal && !sampled->ended)
			return false;
	}
	return true;
}

static void sample_stop(struct probe *probe)
{
	sampler_stop(container_of(probe, struct sample_probe, probe)->sampler);
}

static void sample_free(struct probe *probe)
{
	struct sample_probe *self = container_of(probe, struct sample_probe, probe);

	sampler_freep(&self->sampler);
	stats_freep(&self->stats);
	vec_for(sampled, &self->targets)
		vec_free(&sampled->entries);
	vec_for(owners, &self->owners)
		free(*owners);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		free(self->missing[i]);
	vec_free(&self->targets);
	vec_free(&self->owners);
	targets_clear(&self->callers);
	free(self);
}
DEFINE_CLEANUP(struct probe *, sample_free)

static const struct probe_ops sample_ops = {
	.read = sample_read,
	.start = sample_start,
	.service = sample_service,
	.finished = sample_finished,
	.stop = sample_stop,
	.free = sample_free,
};

/* Adds the code of the program that `first` is the first target of. */
static void add_program(struct sample_probe *self, const struct sampled *first)
{
	const struct prog *prog = target_prog(first->target);
	struct owners *owners = xcalloc(prog->funcs.count, sizeof(*owners));

	*vec_push(&self->owners) = owners;
	vec_for(sampled, &self->targets) {
		const struct prog_detail *detail = sampled->target->detail;

		if (sampled->target->id == prog->id && !sampled->refusal)
			owners[detail->func].func = sampled;
	}
	for (size_t i = 0; i < prog->funcs.count; i++) {
		owners[i].prog = owners[0].func;
		sampler_add_code(self->sampler, prog, i, &owners[i]);
	}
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
		else if (note->id == NOTE_TAIL_CALL_TARGET)
			notes_add(
				&target->notes, note->id,
				"it sits in a program array, and the kernel does not count the runs that enter it by tail call");
		else
			notes_add(&target->notes, note->id, "%s", note->text);
	}
}

static void add_targets(struct sample_probe *self, struct target *const *targets, size_t count)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(survey);
	struct prog_ids added = {};

	for (size_t i = 0; i < count; i++) {
		restate_notes(targets[i]);
		*vec_push(&self->targets) = (struct sampled){
			.target = targets[i],
			.refusal = targets[i]->error ?: sampler_refusal(target_prog(targets[i])),
		};
	}
	vec_for(sampled, &self->targets) {
		__u32 id = sampled->target->id;

		if (sampled->refusal)
			continue;
		if (!prog_ids_have(&added, id))
			add_program(self, sampled);
		*vec_push(&added) = id;
		prog_ids_sort(&added);
		prog_chain_callers(chain, id, &sampled->entries);
		vec_for(entry, &sampled->entries) {
			sampler_add_prog(self->sampler, *entry);
			if (*entry != id && !caller_name(self, *entry))
				prog_add_target(survey, *entry, &self->callers);
		}
	}
	vec_free(&added);
}

static int add_metrics(struct sample_probe *self, struct probe_config *config)
{
	struct metric_set *metrics = &config->metrics;
	size_t usable = 0;

	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source == METRIC_RUNS)
			continue;
		self->missing[i] = sampler_try_metric(&metrics->items[i]);
		usable += !self->missing[i];
		if (!self->missing[i] || metrics->defaulted)
			continue;
		if (config->method == METHOD_SAMPLE &&
		    probe_step_down(config, "cannot sample %s: %s", metrics->items[i].name,
				    self->missing[i]))
			return -ECANCELED;
		metric_set_ensure(metrics, "time");
	}
	self->metric_count = metrics->count;
	for (size_t i = 0; i < metrics->count; i++) {
		int err = is_sampled(self, i)
				  ? sampler_add_metric(self->sampler, metrics, i, usable)
				  : 0;

		if (err)
			return err;
	}
	return 0;
}

int sample_probe_open(struct probe_config *config, struct target *const *targets, size_t count,
		      struct probes *probes)
{
	struct sample_probe *self = xcalloc(1, sizeof(*self));
	AUTO(sample_freep) struct probe *probe = &self->probe;
	int err;

	self->probe.ops = &sample_ops;
	self->config = config;
	err = sampler_new(take_sample, self, &self->sampler) ?: add_metrics(self, config);
	if (err)
		return err;
	err = stats_open(&self->stats);
	if (err) {
		AUTO_FREE char *why = stats_explain(err);

		return log_err(err, "cannot count the entry programs' runs: %s", why);
	}
	add_targets(self, targets, count);
	probe->fd = sampler_fd(self->sampler);
	*vec_push(probes) = take_ptr(probe);
	return 0;
}

int sample_add_targets(const struct args *args, struct targets *targets)
{
	size_t selected = targets->count;
	int err = prog_chain_add_callees(targets);
	size_t count = targets->count;

	for (size_t i = 0; i < count; i++) {
		if (targets->items[i]->kind != TARGET_PROG)
			continue;
		if (!args->subprogs.count)
			prog_add_subprogs(targets->items[i], "*", targets);
		vec_for(glob, &args->subprogs) {
			if (i >= selected)
				prog_add_subprogs(targets->items[i], *glob, targets);
		}
	}
	return err;
}
