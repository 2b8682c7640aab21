// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/budget.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/waits.h"
#include "method/sample/func_samples.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/units.h"
#include "result/histogram.h"
#include "uprobe.skel.h"

/* Shares of the budget. */
#define SAMPLING_SHARE 0.15
#define UPKEEP_SHARE 0.05
#define DRAIN_PERIOD_NS (200 * NS_PER_MS)
/* So many of the functions with the most self time can have bursts. */
#define MAX_RANKED 128

struct uprobe_budget {
	struct uprobes *uprobes;
	struct throttler throttler;
	struct units units;
	struct ring_buffer *alarms;
	struct func_samples *samples; /* or NULL */
	struct indices ranked; /* the functions that have samples, by their self time */
	__u64 drained_ns;
	__u64 cpu_ns; /* the family's, when last read */
	__u64 keeper_ns; /* the keeper's, at the start */
	double side_ns; /* what the family has paid for samples and lingering probes */
	bool was_read;
};

static struct uprobe_budget *budget_of(struct method *method)
{
	return ((struct uprobes *)method)->budget;
}

static void list(struct method *method, struct throttles *listed)
{
	struct uprobe_budget *self = budget_of(method);

	vec_for(unit, &self->units.all)
		(*unit)->is_listed = false;
	for (size_t i = 0; i < MIN(self->ranked.count, MAX_RANKED); i++) {
		bool is_known = self->units.of_func[self->ranked.items[i]];
		struct func_unit *unit = units_get(&self->units, self->ranked.items[i]);

		if (!unit || !unit->points.count)
			continue;
		unit->is_new |= !is_known && self->was_read;
		unit->is_listed = true;
		*vec_push(listed) = &unit->throttle;
	}
	vec_for(unit, &self->units.all) {
		if ((*unit)->points.count && !(*unit)->is_listed)
			*vec_push(listed) = &(*unit)->throttle;
	}
}

/*
 * A classic probe loses its program at once, and its breakpoint about half-way through being
 * closed. Nothing counts the traps in between.
 */
static double lingering_share(struct uprobe_budget *self, size_t backlog)
{
	double load = self->units.lingering_load;

	self->units.lingering_load = backlog ? load : 0;
	return load / (1 + load) / 2;
}

static void refresh(struct method *method, struct governor_input *input)
{
	struct uprobe_budget *self = budget_of(method);
	const struct governor *governor = &self->throttler.governor;
	struct uprobes *uprobes = self->uprobes;
	struct uprobe_bpf__bss *shared = uprobes->skel->bss;
	size_t backlog = scope_backlog(uprobes->scope);
	__u64 cpu_ns =
		governor->settings.in_cpu_time ? scope_cpu_ns(uprobes->scope) : clock_now_ns();
	double work_ns = (double)growth(self->cpu_ns, cpu_ns);

	vec_for(unit, &self->throttler.units)
		unit_refresh(*unit);
	self->cpu_ns = cpu_ns;
	self->side_ns += work_ns * (lingering_share(self, backlog) +
				    (self->samples ? func_samples_load(self->samples) : 0));
	input->work_ns = governor->now.work_ns + work_ns;
	input->overhead_ns = self->side_ns + uprobes->slowdown.loads_ns +
			     (double)growth(self->keeper_ns, scope_keeper_cpu_ns(uprobes->scope));
	/* Until a link is closed, its probes may still trap. */
	input->may_attach = !backlog;
	input->threads = (double)shared->burst_threads;
	if (governor->burst.phase <= PHASE_ATTACHING) {
		shared->burst++;
		shared->burst_threads = 0;
	} else if (!governor->settings.in_cpu_time) {
		input->has_spare_time =
			!cpu_is_saturated(&self->throttler.saturation, shared->last_cpu);
	}
}

static int put_on(struct method *method, const struct throttles *units, const struct burst *burst)
{
	return units_put_on(&budget_of(method)->units, units, burst);
}

static int weigh(struct method *method, const struct throttles *units)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	struct indices funcs = {};
	struct series *series;
	int err;

	vec_for(unit, units) {
		for_each_throttle(throttle, *unit)
			*vec_push(&funcs) = func_unit_of(throttle)->func;
	}
	err = uprobes_add_series((struct uprobes *)method, &funcs, &snapshot);
	series = snapshot.series.items;
	for (size_t i = 0; !err && i < funcs.count; i++)
		throttle_weigh(&budget_of(method)->units.of_func[funcs.items[i]]->throttle,
			       series++);
	vec_free(&funcs);
	return err;
}

static void set_alarm(struct method *method, double cost_ns)
{
	struct uprobe_budget *self = budget_of(method);
	struct uprobe_bpf__bss *shared = self->uprobes->skel->bss;
	__u64 due = __atomic_load_n(&shared->all_hits, __ATOMIC_SEQ_CST) +
		    (__u64)(fmax(cost_ns, 0) / units_hit_ns(&self->units)) + 1;

	__atomic_store_n(&shared->alarm_at, due, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&shared->all_hits, __ATOMIC_SEQ_CST) >= due)
		throttler_wake(&self->throttler);
}

static const struct throttle_ops ops = {
	.list = list,
	.refresh = refresh,
	.runs = unit_runs,
	.has_open_runs = unit_has_open_runs,
	.set_active = unit_set_active,
	.put_on = put_on,
	.take_off = units_take_off,
	.weigh = weigh,
	.set_alarm = set_alarm,
};

static int take_alarm(void *throttler, void *data, size_t size)
{
	(void)data, (void)size;
	throttler_wake(throttler);
	return 0;
}

static bool needs_samples(const struct uprobe_budget *self)
{
	const struct method_config *config = self->uprobes->config;

	return !self->units.has_all || (config->wants_self && self->uprobes->target_count > 1 &&
					(metric_set_find(&config->metrics, "time") >= 0 ||
					 metric_set_find(&config->metrics, "cpu_time") >= 0));
}

static int open_samples(struct uprobe_budget *self)
{
	const struct uprobes *uprobes = self->uprobes;
	const struct method_config *config = uprobes->config;
	int err = func_samples_open(config->child ? config->child->pid : config->pid,
				    SAMPLING_SHARE * config->budget->limit, false, &self->samples);

	for (size_t i = 0; !err && i < uprobes->target_count; i++)
		func_samples_add(self->samples, uprobes->funcs[i].target);
	if (err && !self->units.has_all)
		return log_err(
			err,
			"cannot take samples (%s), by which 'budget' chooses among %zu functions; allow perf events, or select fewer",
			strerror(-err), uprobes->target_count);
	if (err)
		return step_down(
			config,
			"cannot take samples (%s), so there is no self time once a function is in bursts; allow perf events",
			strerror(-err));
	return 0;
}

int budget_open(struct uprobes *uprobes)
{
	struct uprobe_budget *self = uprobes->budget = xcalloc(1, sizeof(*self));
	struct governor_settings *settings = &self->throttler.governor.settings;
	struct timespec tick = {};
	int err;

	self->uprobes = uprobes;
	units_build(&self->units, uprobes);
	err = throttler_open(&self->throttler, &uprobes->method, &ops, 0);
	if (err)
		return err;
	settings->measures_apart = uprobes->measuring || uprobes->store.settings.dimensions;
	settings->in_cpu_time = uprobes->config->child || uprobes->config->pid;
	if (settings->in_cpu_time && !clock_getres(CLOCK_MONOTONIC_COARSE, &tick))
		settings->tick_ns = (double)tick.tv_nsec;
	settings->cold_ns = uprobes_time_cold_hit(uprobes, &settings->evict_ns);
	self->alarms = ring_buffer__new(bpf_map__fd(uprobes->skel->maps.alarms), take_alarm,
					&self->throttler, NULL);
	if (!self->alarms || waits_add(uprobes->method.fd, ring_buffer__epoll_fd(self->alarms)))
		return uprobes_refuse(uprobes, -errno, "cannot set up the budget's alarms");
	return needs_samples(self) ? open_samples(self) : 0;
}

void budget_start(struct uprobe_budget *self)
{
	if (self->samples)
		func_samples_enable(self->samples, true);
	if (!self->throttler.governor.settings.in_cpu_time)
		self->cpu_ns = clock_now_ns();
	self->keeper_ns = scope_keeper_cpu_ns(self->uprobes->scope);
	throttler_start(&self->throttler);
}

static void drain(struct uprobe_budget *self)
{
	if (!self->samples)
		return;
	self->drained_ns = clock_now_ns();
	func_samples_drain(self->samples);
	func_samples_rank(self->samples, &self->ranked);
}

bool budget_service(struct uprobe_budget *self)
{
	struct throttler *throttler = &self->throttler;
	size_t ranked = self->ranked.count;
	bool in_burst;

	ring_buffer__consume(self->alarms);
	in_burst = throttler_service(throttler);
	if (clock_now_ns() - self->drained_ns > (in_burst ? 2 : 1) * DRAIN_PERIOD_NS)
		drain(self);
	if (!ranked && self->ranked.count)
		throttler_wake(throttler);
	return in_burst;
}

double budget_upkeep_share(const struct uprobe_budget *self)
{
	return UPKEEP_SHARE * self->throttler.governor.pace * self->uprobes->config->budget->limit;
}

void budget_stop(struct uprobe_budget *self)
{
	if (self->samples)
		func_samples_enable(self->samples, false);
	drain(self);
	throttler_stop(&self->throttler);
}

/*
 * Under a pattern, a cost is left out if an error in the probes' own could move it by a third. A
 * cold hit can take twice as long as a warm one.
 */
static void judge_costs(struct series *series)
{
	vec_for(reading, &series->readings) {
		const struct tally *tally = &reading->tally;

		if (reading->error || !tally->count)
			continue;
		if ((double)tally->nested > MAX_SLOWDOWN * (double)tally->sum)
			reading->error = xstrdup(
				"the probes of its callees took much of its time; name it alone, or use 'method patch'");
		else if (series->estimate.unseen_ns && !strcmp(reading->metric->unit, "ns") &&
			 reading->overhead.per_run >
				 MAX_SLOWDOWN * (double)hist_percentile(tally, 500))
			reading->error = xstrdup(
				"its calls are too short for probes to time them in bursts; use 'method patch'");
	}
}

static void complete(struct uprobe_budget *self, __u32 func, struct series *series,
		     bool has_unprobed)
{
	struct func_unit *unit = self->units.of_func[func];
	struct run_estimate *estimate = &series->estimate;

	if (unit)
		throttle_weigh(&unit->throttle, series);
	else
		estimate->unseen_ns = self->throttler.governor.net_ns;
	if (!unit || unit->is_new)
		estimate->unknown =
			"the budget has left it without probes; name it to give it some";
	else if (estimate->unseen_ns && self->uprobes->funcs[func].plan->loops)
		estimate->unknown =
			"bursts cannot tell its calls from its loop, which branches back to its entry; use 'method patch'";
	if (unit)
		unit->is_new = false;
	if (!has_unprobed)
		return;
	if (!series->target->named)
		judge_costs(series);
	series->has_unknown_self = true;
	series->has_self = false;
	if (self->samples)
		func_samples_read(self->samples, series);
}

/* A function that had neither probes nor samples gets no row, since nothing is known of it. */
static void list_shown(const struct uprobe_budget *self, struct indices *funcs)
{
	const struct uprobes *uprobes = self->uprobes;
	AUTO_FREE bool *is_sampled = xcalloc(uprobes->target_count, sizeof(*is_sampled));

	vec_for(func, &self->ranked)
		is_sampled[*func] = true;
	for (__u32 i = 0; i < uprobes->target_count; i++) {
		if (self->units.has_all || uprobes->funcs[i].target->named || is_sampled[i])
			*vec_push(funcs) = i;
	}
}

int budget_read(struct uprobe_budget *self, struct snapshot *snapshot)
{
	struct uprobes *uprobes = self->uprobes;
	size_t first = snapshot->series.count;
	bool has_unprobed = !self->units.has_all;
	struct indices funcs = {};
	int err;

	drain(self);
	err = throttler_read(&self->throttler, snapshot);
	vec_for(unit, &self->units.all)
		has_unprobed |= (*unit)->throttle.is_weighted;
	list_shown(self, &funcs);
	err = err ?: uprobes_add_series(uprobes, &funcs, snapshot);
	for (size_t i = 0; !err && i < funcs.count; i++) {
		complete(self, funcs.items[i], &snapshot->series.items[first + i], has_unprobed);
		uprobes_judge_series(uprobes, funcs.items[i], snapshot, first + i);
	}
	if (has_unprobed && self->samples) {
		func_samples_add_notes(self->samples, &snapshot->notes);
		notes_add(
			&snapshot->notes, NOTE_SAMPLED_SELF,
			"self time is the CPU time in a function's own code, from %llu samples so far%s",
			func_samples_all(self->samples).samples,
			self->units.has_all ? "" : "; functions with none were not probed");
	}
	self->was_read = true;
	vec_free(&funcs);
	return err;
}

void budget_free(struct uprobe_budget *self)
{
	throttler_clear(&self->throttler);
	units_clear(&self->units);
	func_samples_freep(&self->samples);
	ring_buffer__free(self->alarms);
	vec_free(&self->ranked);
	free(self);
}
