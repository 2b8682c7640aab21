// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/sample.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/pace.h"
#include "host/caps.h"
#include "method/plan.h"
#include "method/sample/interrupts.h"
#include "method/sample/slices.h"
#include "method/stats.h"
#include "perf/liveness.h"
#include "target/prog/chain.h"

/* With fewer samples, the 95% interval is wider than a third of the estimate either way. */
#define FEW_SAMPLES 35
/* The 95% upper bound of a Poisson count of which none was seen. */
#define UNSEEN_SAMPLES 3
/* Where the kernel's time is worth so many samples, chance does not explain that there is none. */
#define UNSEEN_EVIDENCE 9
/* The most that the kernel's statistics count beyond a run itself. */
#define STATS_EXCESS_NS 200
/* The least share of the kernel's time for a program that its samples must account for. */
#define LEAST_COVERED 0.8

/* One metric of one target. */
struct share {
	__u64 weight; /* since the last read */
	__u64 callees; /* the part of it in other targets that this one called */
	struct tally tally; /* up to the last read */
	double ci95_half;
	double period;
};

/* A program whose runs can lead to some targets. The kernel counts a run only where it began. */
struct entry_prog {
	struct tracked *tracked;
	char *name; /* NULL if it was gone before it could be asked */
	size_t users;
};

struct entry {
	struct entry_prog *prog;
	struct prog_totals first; /* when the target was added */
};

struct sampled {
	const struct target *target;
	const char *refusal;
	struct tracked *tracked;
	const struct sampled *whole; /* the target for all of its program, or NULL */
	struct owners *owners; /* by function; only the first target of a program has them */
	VEC(struct entry) entries; /* its own program is among them */
	bool has_callees;
	bool ended; /* an entry program is gone, and its successor's runs would not be counted */
	__u64 run_cnt;
	__u64 borrowed_runs;
	__u64 read_run_cnt;
	__u64 last_sample;
	struct share shares[METRIC_SLOTS];
	struct sample_slices slices;
};

/* The targets that one function's code belongs to. Either may be NULL. */
struct owners {
	struct sampled *func;
	struct sampled *prog;
};

struct sampling {
	struct method method;
	struct sampler *sampler;
	int stats_fd;
	struct metric_plan plan;
	VEC(struct entry_prog *) entry_progs;
	VEC(struct sampled *) targets;
	size_t attached; /* the first so many of them */
	size_t started;
	__u64 samples;
	const char *no_cgroups; /* why by_cgroup is left out, or NULL */
	struct pace callers; /* for finding those that come later */
};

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
}

static const struct owners *frame_owners(const struct sample_frame *frame)
{
	static const struct owners none;

	return frame->code ? frame->code->owner : &none;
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
}

static __u64 entry_runs(const struct entry *entry)
{
	return entry->prog->tracked->totals.runs - entry->first.runs;
}

static void count_runs(struct sampled *sampled)
{
	if (sampled->ended)
		return;
	sampled->run_cnt = sampled->borrowed_runs = 0;
	vec_for(entry, &sampled->entries) {
		sampled->run_cnt += entry_runs(entry);
		if (entry->prog->tracked != sampled->tracked)
			sampled->borrowed_runs += entry_runs(entry);
		sampled->ended |=
			entry->prog->tracked->gone &&
			(entry_runs(entry) || entry->prog->tracked->id == sampled->target->id);
	}
}

static int settle_metric(struct sampling *self, size_t metric)
{
	struct coverage coverage;
	int err = sampler_settle(self->sampler, metric, &coverage);

	vec_for(each, &self->targets) {
		struct sampled *sampled = *each;
		struct share *share = &sampled->shares[metric];
		__u64 runs = sampled->run_cnt - sampled->read_run_cnt;

		share->tally.count = sampled->run_cnt;
		share->tally.sum += llround((double)share->weight * coverage.scale);
		share->tally.callees += llround((double)share->callees * coverage.scale);
		share->weight = share->callees = 0;
		share->period = coverage.scale * (double)coverage.period;
		sample_slices_settle(&sampled->slices, metric, coverage.scale);
		if (runs)
			share->ci95_half = UNSEEN_SAMPLES * coverage.scale *
					   (double)coverage.period / (double)runs;
	}
	return err;
}

static void note_entries(const struct sampled *sampled, struct notes *notes)
{
	const struct target *target = sampled->target;
	const struct entry *busiest = sampled->entries.items;
	size_t count = 0;

	vec_for(entry, &sampled->entries) {
		count += entry_runs(entry) != 0;
		if (entry_runs(entry) > entry_runs(busiest))
			busiest = entry;
	}
	if (count > 1)
		notes_add(
			notes, NOTE_PER_ENTRY_RUN,
			"runs are those of %zu entry programs together, most of them of %s (id %u)",
			count, busiest->prog->name ?: "a program", busiest->prog->tracked->id);
	else if (count &&
		 (busiest->prog->tracked->id != target->id || target->kind == TARGET_SUBPROG))
		notes_add(notes, NOTE_PER_ENTRY_RUN,
			  "runs are those of the entry program, %s (id %u)",
			  busiest->prog->name ?: "a program", busiest->prog->tracked->id);
	if (sampled->ended && !sampled->tracked->gone)
		notes_add(
			notes, NOTE_UNLOADED,
			"an entry program was unloaded during the run, and the result ends there");
}

enum agreement {
	CANNOT_TELL,
	AGREES,
	FALLS_SHORT,
};

/* The kernel times a whole program too, which shows where samples are missing. */
static enum agreement check_against_kernel(const struct sampling *self,
					   const struct sampled *sampled)
{
	int time = metric_set_find(self->plan.metrics, "time");
	const struct entry *entry = sampled->entries.items;
	const struct share *share = &sampled->shares[time < 0 ? 0 : time];
	double least_ns;

	if (time < 0 || sampled->target->kind != TARGET_PROG || sampled->entries.count != 1 ||
	    target_prog_func(sampled->target)->makes_tail_calls || !share->period)
		return CANNOT_TELL;
	least_ns = LEAST_COVERED *
		   ((double)(entry->prog->tracked->totals.time_ns - entry->first.time_ns) -
		    STATS_EXCESS_NS * (double)sampled->run_cnt);
	if (least_ns <= FEW_SAMPLES * share->period)
		return share->tally.sum || least_ns < UNSEEN_EVIDENCE * share->period ? CANNOT_TELL
										      : FALLS_SHORT;
	/* Chance explains three standard deviations of a Poisson count. */
	return (double)share->tally.sum < least_ns - 3 * sqrt(least_ns * share->period)
		       ? FALLS_SHORT
		       : AGREES;
}

/* Where its attachments leave that open, the kernel's own time for the whole program decides. */
static enum interrupts interrupts_seen(const struct sampling *self, const struct sampled *sampled)
{
	static const enum interrupts verdicts[] = { [CANNOT_TELL] = INTERRUPTS_MAY_BE_OFF,
						    [AGREES] = INTERRUPTS_ON,
						    [FALLS_SHORT] = INTERRUPTS_OFF };
	enum interrupts interrupts = interrupts_of(sampled->target);

	if (interrupts != INTERRUPTS_MAY_BE_OFF)
		return interrupts;
	return verdicts[check_against_kernel(self, sampled->whole ?: sampled)];
}

/* Returns whether the samples can be trusted at all. */
static bool check_coverage(const struct sampling *self, const struct sampled *sampled,
			   size_t metric, struct series *series)
{
	enum interrupts interrupts =
		sampler_sees_interrupts_off(self->sampler, metric) || !sampled->run_cnt
			? INTERRUPTS_ON
			: interrupts_seen(self, sampled);

	if (interrupts != INTERRUPTS_ON)
		notes_add(&series->notes, NOTE_INTERRUPTS_OFF, "%s",
			  interrupts == INTERRUPTS_OFF ? INTERRUPTS_OFF_ERROR
						       : INTERRUPTS_OFF_NOTE);
	else if (self->plan.metrics->items[metric].source == METRIC_TIME &&
		 check_against_kernel(self, sampled) == FALLS_SHORT)
		notes_add(
			&series->notes, NOTE_SAMPLES_LATE,
			"samples show much less time than the kernel counted, so the timer fires late or the program waits; compare with 'method stats'");
	return interrupts != INTERRUPTS_OFF;
}

static void add_reading(const struct sampling *self, const struct sampled *sampled, size_t metric,
			struct series *series)
{
	const struct share *share = &sampled->shares[metric];
	struct reading *reading = metric_plan_add_reading(&self->plan, metric, series);

	if (!reading || reading->metric->source == METRIC_RUNS || reading->error ||
	    sampled->refusal)
		return;
	if (!check_coverage(self, sampled, metric, series)) {
		reading->error = xstrdup(INTERRUPTS_OFF_ERROR);
		return;
	}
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

static void add_series(const struct sampling *self, const struct sampled *sampled,
		       struct snapshot *snapshot)
{
	const struct method_config *config = self->method.config;
	struct series *series = snapshot_add(snapshot, sampled->target, self->method.ops->name);

	series->error = xstrdup(sampled->refusal);
	series->run_cnt = sampled->run_cnt;
	series->borrowed_runs = sampled->borrowed_runs;
	series->has_self = sampled->has_callees;
	for (size_t i = 0; i < self->plan.count; i++)
		add_reading(self, sampled, i, series);
	if (sampled->refusal)
		return;
	sample_slices_read(&sampled->slices, config, series);
	if (self->no_cgroups) {
		slices_clear(&series->by[BY_CGROUP]);
		notes_add(&series->notes, NOTE_NO_BREAKDOWN, "by_cgroup is left out: %s",
			  self->no_cgroups);
	}
	note_entries(sampled, &series->notes);
	sampler_add_notes(self->sampler, sampled->tracked->gone, &series->notes);
	if (config->by[BY_CPU] || config->by[BY_RET])
		notes_add(&series->notes, NOTE_NO_SPLIT,
			  "samples cannot split runs by CPU or by return value");
}

static bool is_sampled(const struct sampling *self, size_t metric)
{
	return !self->plan.missing[metric] &&
	       self->plan.metrics->items[metric].source != METRIC_RUNS;
}

static int sample_read(struct method *method, struct snapshot *snapshot)
{
	struct sampling *self = (struct sampling *)method;

	sampler_service(self->sampler);
	vec_for(sampled, &self->targets)
		count_runs(*sampled);
	for (size_t i = 0; i < self->plan.count; i++) {
		int err = is_sampled(self, i) ? settle_metric(self, i) : 0;

		if (err)
			return err;
	}
	vec_for(sampled, &self->targets) {
		(*sampled)->read_run_cnt = (*sampled)->run_cnt;
		add_series(self, *sampled, snapshot);
	}
	return 0;
}

static int sample_start(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	int err = 0;

	sampler_start(self->sampler);
	for (; self->started < self->targets.count; self->started++) {
		vec_for(entry, &self->targets.items[self->started]->entries) {
			err = tracked_look(entry->prog->tracked) ?: err;
			entry->first = entry->prog->tracked->totals;
		}
	}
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
	sampler_stop(((struct sampling *)method)->sampler);
}

static void release_entry_prog(struct sampling *self, struct entry_prog *prog)
{
	struct entry_prog **at = self->entry_progs.items;

	if (--prog->users)
		return;
	while (*at != prog)
		at++;
	vec_erase(&self->entry_progs, at);
	tracker_remove(self->method.config->tracker, prog->tracked);
	free(prog->name);
	free(prog);
}

static void sampled_free(struct sampling *self, struct sampled *sampled)
{
	vec_for(entry, &sampled->entries)
		release_entry_prog(self, entry->prog);
	vec_free(&sampled->entries);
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
		sampler_forget_code(self->sampler, (*sampled)->tracked);
		sampled_free(self, *sampled);
		vec_erase(&self->targets, sampled);
		self->attached -= i < self->attached;
		self->started -= i < self->started;
	}
}

static void sample_clear(struct method *method)
{
	struct sampling *self = (struct sampling *)method;

	sampler_freep(&self->sampler);
	fd_close(&self->stats_fd);
	while (self->targets.count)
		sampled_free(self, self->targets.items[--self->targets.count]);
	vec_free(&self->targets);
	vec_free(&self->entry_progs);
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

	restate_notes(target);
	*vec_push(&((struct sampling *)method)->targets) = xmemdup(&sampled, sizeof(sampled));
}

static struct entry_prog *use_entry_prog(struct sampling *self, struct prog_survey *survey,
					 __u32 id)
{
	AUTO(targets_clear) struct targets found = {};
	struct entry_prog prog = { .users = 1 };

	vec_for(known, &self->entry_progs) {
		if ((*known)->tracked->id == id) {
			(*known)->users++;
			return *known;
		}
	}
	prog.tracked = tracker_add(self->method.config->tracker, id, NULL, HOLD_ALWAYS);
	prog.name = prog_add_target(survey, id, &found) ? NULL : xstrdup(found.items[0]->name);
	return *vec_push(&self->entry_progs) = xmemdup(&prog, sizeof(prog));
}

static void add_entries(struct sampling *self, struct sampled *sampled, struct prog_survey *survey,
			const struct prog_chain *chain)
{
	AUTO(prog_ids_clear) struct prog_ids ids = {};

	prog_chain_callers(chain, sampled->target->id, &ids);
	vec_for(id, &ids) {
		struct entry_prog *prog;
		bool known = false;

		vec_for(entry, &sampled->entries)
			known |= entry->prog->tracked->id == *id;
		if (known)
			continue;
		prog = use_entry_prog(self, survey, *id);
		tracked_look(prog->tracked);
		*vec_push(&sampled->entries) = (struct entry){ prog, prog->tracked->totals };
		if (*id == sampled->target->id)
			sampled->tracked = prog->tracked;
	}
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
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(survey);

	for (size_t i = self->attached; i < self->targets.count; i++) {
		if (self->targets.items[i]->refusal)
			continue;
		add_entries(self, self->targets.items[i], survey, chain);
		add_code(self, self->targets.items[i]);
	}
	self->attached = self->targets.count;
	pace_hurry(&self->callers);
	return 0;
}

/* A loader fills its arrays after it has loaded the programs, and may change them at any time. */
static void find_new_callers(struct sampling *self)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(survey);

	for (size_t i = 0; i < self->started; i++) {
		struct sampled *sampled = self->targets.items[i];

		if (!sampled->refusal && !sampled->ended &&
		    prog_survey_in_array(survey, sampled->target->id))
			add_entries(self, sampled, survey, chain);
	}
}

static int sample_service(struct method *method)
{
	struct sampling *self = (struct sampling *)method;
	bool may_be_called = method->config->follows;

	vec_for(sampled, &self->targets) {
		count_runs(*sampled);
		may_be_called |= target_prog((*sampled)->target)->tail_call_target;
	}
	sampler_service(self->sampler);
	if (may_be_called && pace_begin(&self->callers)) {
		find_new_callers(self);
		pace_end(&self->callers);
	}
	return 0;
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

	self->stats_fd = -1;
	self->callers = (struct pace){ .longest_ns = NS_PER_S, .duty = 100 };
	err = sampler_new(take_sample, self, &self->sampler);
	if (!err && method->config->by[BY_CGROUP])
		self->no_cgroups = sampler_add_cgroups(self->sampler);
	if (self->no_cgroups)
		err = step_down(method->config, "leaving out by_cgroup: %s", self->no_cgroups);
	err = err ?: open_events(self, method->config);
	if (err)
		return err;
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
	.id = METHOD_SAMPLE,
	.kinds = PROG_KINDS,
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
		if (targets->items[i]->kind != TARGET_PROG)
			continue;
		if (!args->subprogs.count)
			prog_add_subprogs(targets->items[i], "*", targets);
		vec_for(glob, &args->subprogs)
			prog_add_subprogs(targets->items[i], *glob, targets);
	}
}
