// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the samples so far to a snapshot, with the notes that say how far it can be trusted. */
#include <math.h>

#include "method/sample/interrupts.h"
#include "method/sample/state.h"

/* With fewer samples, the 95% interval is wider than a third of the estimate either way. */
#define FEW_SAMPLES 35
/* Where the kernel's time is worth so many samples, chance does not explain that there is none. */
#define UNSEEN_EVIDENCE 9
/* The most that the kernel's statistics count beyond a run itself. */
#define STATS_EXCESS_NS 200
/* The least share of the kernel's time for a program that its samples must account for. */
#define MIN_COVERED 0.8

void sampled_count_runs(struct sampled *sampled)
{
	if (sampled->ended)
		return;
	sampled->run_cnt = sampled->borrowed_runs = sampled->paused_runs = 0;
	vec_for(entry, &sampled->entries) {
		sampled->run_cnt += entry_runs(entry);
		sampled->paused_runs += entry->prog->paused_runs - entry->first_paused;
		if (entry->prog->tracked != sampled->tracked)
			sampled->borrowed_runs += entry_runs(entry);
		sampled->ended |=
			entry->prog->tracked->gone &&
			(entry_runs(entry) || entry->prog->tracked->id == sampled->target->id);
	}
}

/* No sample is taken during a turn of breakpoints, so the other runs stand for those. */
static double scale_for_turns(const struct sampled *sampled)
{
	__u64 runs = growth(sampled->settled_runs, sampled->run_cnt);
	__u64 paused = growth(sampled->settled_paused, sampled->paused_runs);

	return runs > paused ? (double)runs / (double)(runs - paused) : 1;
}

static int settle_metric(struct sampling *self, size_t metric)
{
	struct coverage coverage;
	int err = sampler_settle(self->sampler, metric, &coverage);

	vec_for(each, &self->targets) {
		struct sampled *sampled = *each;
		struct share *share = &sampled->shares[metric];
		double scale = coverage.scale * scale_for_turns(sampled);

		share->tally.count = sampled->run_cnt;
		share->tally.sum += llround((double)share->weight * scale);
		share->tally.callees += llround((double)share->callees * scale);
		share->weight = share->callees = 0;
		share->period = scale * (double)coverage.period;
		sample_slices_settle(&sampled->slices, metric, scale);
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
			count, entry_name(busiest), busiest->prog->tracked->id);
	else if (count && (busiest->prog->tracked->id != target->id || !target->kind->is_program))
		notes_add(notes, NOTE_PER_ENTRY_RUN,
			  "runs are those of the entry program, %s (id %u)", entry_name(busiest),
			  busiest->prog->tracked->id);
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
	double min_ns;

	if (time < 0 || !sampled->target->kind->is_program || sampled->entries.count != 1 ||
	    target_prog_func(sampled->target)->makes_tail_calls || !share->period)
		return CANNOT_TELL;
	min_ns = MIN_COVERED *
		 ((double)(entry->prog->tracked->totals.time_ns - entry->first.time_ns) -
		  STATS_EXCESS_NS * (double)sampled->run_cnt);
	if (min_ns <= FEW_SAMPLES * share->period)
		return share->tally.sum || min_ns < UNSEEN_EVIDENCE * share->period ? CANNOT_TELL
										    : FALLS_SHORT;
	/* Chance explains three standard deviations of a Poisson count. */
	return (double)share->tally.sum < min_ns - 3 * sqrt(min_ns * share->period) ? FALLS_SHORT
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

/* Gives the stages their own runs. Without a sample, one is listed only if it is known to run. */
static void add_stage_runs(const struct sampling *self, const struct sampled *sampled,
			   struct series *series)
{
	vec_for(each, &self->stages) {
		struct stage *stage = *each;
		struct slice *slice;

		if (!stage_is_in(stage, sampled) ||
		    !(stage->has_samples || stage->has_hits || stage_is_entry(stage)))
			continue;
		slice = slices_get(&series->by[BY_CALLEE], stage->id);
		slice->name = slice->name ?: xstrdup(stage_target(stage)->name);
		slice->is_counted =
			stage_is_entry(stage) || (stage->share.runs && !stage->uncounted);
		if (stage_is_entry(stage)) {
			slice->run_cnt = sampled->run_cnt - sampled->borrowed_runs;
		} else if (slice->is_counted) {
			run_share_extend(&stage->share, stage_entry_runs(stage));
			slice->run_cnt = llround(stage->share.runs);
			slice->runs_variance = stage->share.variance;
		} else {
			notes_add(&series->notes, NOTE_UNCOUNTED_STAGE,
				  "a stage's own runs were not counted: %s",
				  stage->uncounted ?: self->turns.refusal ?: "it did not run during its turns; run for longer");
		}
	}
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
	if (config->by[BY_CALLEE] && sampled->target->kind->is_program)
		add_stage_runs(self, sampled, series);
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

int sample_read(struct method *method, struct snapshot *snapshot)
{
	struct sampling *self = (struct sampling *)method;

	turns_end(self);
	sampler_service(self->sampler);
	/* The samples of a stage are those of all the programs that lead to it. */
	vec_for(stage, &self->stages) {
		vec_for(row, &(*stage)->rows) {
			if ((*stage)->has_samples)
				entries_join(&(*row)->entries, &(*stage)->entries);
		}
	}
	vec_for(sampled, &self->targets)
		sampled_count_runs(*sampled);
	for (size_t i = 0; i < self->plan.count; i++) {
		int err = is_sampled(self, i) ? settle_metric(self, i) : 0;

		if (err)
			return err;
	}
	vec_for(sampled, &self->targets) {
		(*sampled)->settled_runs = (*sampled)->run_cnt;
		(*sampled)->settled_paused = (*sampled)->paused_runs;
		add_series(self, *sampled, snapshot);
	}
	return 0;
}
