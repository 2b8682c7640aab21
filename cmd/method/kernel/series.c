// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the probes' maps to a snapshot. Nothing is reset, so it can be done at any time. */
#include "method/kernel/state.h"
#include "target/prog/prog.h"

struct kernel_counts kfunc_totals(const struct probed_kfunc *func)
{
	struct kernel_counts sum = {};

	/* In this order, no more calls have ended than have begun. */
	for (__u32 cpu = 0; cpu < kernel_cpu_limit(func->probes); cpu++)
		sum.closed += kfunc_counts(func, cpu)->closed;
	for (__u32 cpu = 0; cpu < kernel_cpu_limit(func->probes); cpu++) {
		const volatile struct kernel_counts *counts = kfunc_counts(func, cpu);

		sum.opened += counts->opened;
		sum.table_full += counts->table_full;
		sum.skipped += counts->skipped;
		sum.threadless += counts->threadless;
		sum.runs += counts->runs;
	}
	return sum;
}

static void add_series(const struct probed_kfunc *func, struct snapshot *snapshot, int *reading_of)
{
	const struct kernel_probes *self = func->probes;
	struct series *series = snapshot_add(snapshot, func->target, self->method.ops->name);

	series->error = xstrdup(func->error);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct reading *reading = metric_plan_add_reading(&self->plan, i, series);

		reading_of[i] = reading ? (int)series->readings.count - 1 : -1;
		if (!reading || !kernel_probes_read(self, i) || self->method.config->raw)
			continue;
		reading->overhead = self->baselines[i];
		if (!reading->overhead.done)
			reading->error = xstrdup(
				"the counter never had a place on the PMU during calibration; ask for fewer metrics, or add 'raw'");
	}
}

/* The kernel skips a program that is already running on that CPU. */
static __u64 kernel_misses(const struct probed_kfunc *func, enum end end)
{
	struct bpf_prog_info info = {};

	if (func->prog_fds[end] >= 0)
		prog_read_info(func->prog_fds[end], &info);
	return info.recursion_misses;
}

static void add_notes(const struct probed_kfunc *func, const struct kernel_counts *totals,
		      struct notes *notes)
{
	__u64 skipped = totals->skipped + kernel_misses(func, END_ENTRY);

	if (skipped)
		notes_add(
			notes, NOTE_SKIPPED,
			"%llu more calls are not counted: they came during a probe, from an interrupt or from that probe itself",
			skipped);
	if (totals->threadless)
		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"%llu calls are not counted, since their threads found no room in a table of %d",
			totals->threadless, KERNEL_SLOTS);
	if (func->has_other_tracer)
		notes_add(notes, NOTE_DISTURBED, PROG_TRACED_NOTE);
}

/* A caller's own part is known only where every call of its callees is measured. */
static bool measures_all(const struct kernel_probes *self)
{
	bool all = self->method.config->every == 1;

	vec_for(func, &self->funcs)
		all &= !func->throttle.is_weighted;
	return all;
}

static void finish_series(struct probed_kfunc *func, struct series *series, bool knows_self)
{
	const struct kernel_probes *self = func->probes;
	struct kernel_counts totals = kfunc_totals(func);

	series->run_cnt = totals.runs;
	series->adapts_every = self->method.config->adapts_every;
	series->has_self = knows_self && (series->has_self || self->target_count > 1);
	series->has_unknown_self = !knows_self;
	series->lost[LOSS_TABLE_FULL] = totals.table_full;
	/* Until the run is over, a call that is open may yet end. */
	series->lost[LOSS_NO_EXIT] =
		self->stopped ? growth(totals.closed, totals.opened) : func->given_up;
	store_reconcile(&self->store, series, 0, !self->stopped);
	add_notes(func, &totals, &series->notes);
	throttle_weigh(&func->throttle, series);
}

static size_t index_at(const struct indices *only, size_t n)
{
	return only ? only->items[n] : n;
}

int kernel_probes_add_series(struct kernel_probes *self, const struct indices *only,
			     struct snapshot *snapshot)
{
	AUTO_FREE struct series **series = xcalloc(self->target_count, sizeof(struct series *));
	size_t count = only ? only->count : self->target_count;
	size_t next = snapshot->series.count;
	bool knows_self = measures_all(self);
	int reading_of[METRIC_SLOTS];
	int err;

	for (size_t n = 0; n < count; n++)
		add_series(&self->funcs.items[index_at(only, n)], snapshot, reading_of);
	for (size_t n = 0; n < count; n++)
		series[index_at(only, n)] = &snapshot->series.items[next + n];
	err = store_read(&self->store,
			 &(struct store_reading){ series, self->target_count, reading_of, only });
	for (size_t n = 0; !err && n < count; n++)
		finish_series(&self->funcs.items[index_at(only, n)],
			      &snapshot->series.items[next + n], knows_self);
	return err;
}
