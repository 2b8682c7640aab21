// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "base/waits.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/state.h"
#include "uprobe.skel.h"

/* Shares of the budget. */
#define SAMPLING_SHARE 0.15
#define RECALIBRATION_SHARE 0.05
#define WATCH_PERIOD_NS NS_PER_S
#define DRAIN_PERIOD_NS (200 * NS_PER_MS)

static int ignore_alarm(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

static bool needs_samples(const struct uprobes *uprobes)
{
	const struct metric_set *metrics = &uprobes->config->metrics;

	return uprobes->config->wants_self && uprobes->target_count > 1 &&
	       (metric_set_find(metrics, "time") >= 0 || metric_set_find(metrics, "cpu_time") >= 0);
}

int governor_open(struct uprobes *uprobes)
{
	struct governor *governor = xcalloc(1, sizeof(*governor));
	int err = 0;

	uprobes->governor = governor;
	governor->uprobes = uprobes;
	governor->funcs = xcalloc(uprobes->target_count, sizeof(struct throttled *));
	units_build(governor);
	for (unsigned int kind = 0; kind < HIT_KINDS; kind++)
		governor->max_hit_ns = fmax(governor->max_hit_ns, uprobes->hit_costs[kind].hit_ns);
	governor->timer_fd = ticker_open(0);
	governor->alarms =
		ring_buffer__new(bpf_map__fd(uprobes->skel->maps.alarms), ignore_alarm, NULL, NULL);
	if (governor->timer_fd < 0 || !governor->alarms ||
	    waits_add(uprobes->method.fd, governor->timer_fd) ||
	    waits_add(uprobes->method.fd, ring_buffer__epoll_fd(governor->alarms)))
		return uprobes_refuse(uprobes, -errno, "cannot set up the budget's alarms");
	if (uprobes->config->child || uprobes->config->pid)
		work_clock_calibrate(&governor->clock);
	if (needs_samples(uprobes))
		err = self_samples_open(&governor->samples, uprobes,
					SAMPLING_SHARE * uprobes->config->budget->limit);
	if (!err)
		return 0;
	return step_down(
		uprobes->config,
		"cannot take samples (%s), so there is no self time once a function is in bursts; allow perf events",
		strerror(-err));
}

int governor_start(struct governor *governor)
{
	struct uprobes *uprobes = governor->uprobes;
	int err = work_clock_open(&governor->clock, uprobes->scope);

	if (err)
		err = step_down(
			uprobes->config,
			"cannot count the target's CPU time (%s), so the budget is a share of one CPU; allow perf events",
			strerror(-err));
	cpu_is_saturated(&governor->saturation, 0);
	self_samples_enable(&governor->samples, true);
	account_open(&governor->account, uprobes->config->budget);
	governor_reset_clock(governor);
	governor->running = true;
	burst_await_turn(governor, 0);
	governor_set_alarm(governor, 0, 1);
	return err;
}

/* Looking at thousands of points has a cost too, so it waits until they may have cost enough. */
static void watch_if_due(struct governor *governor)
{
	double uncharged_ns = governor_uncharged_ns(governor);
	size_t count = governor->throttled.count;

	if (uncharged_ns >= governor->unwatched_ns ||
	    (uncharged_ns && clock_now_ns() - governor->watched.elapsed_ns > WATCH_PERIOD_NS))
		governor->unwatched_ns = watch_steady(governor);
	if (governor->throttled.count > count && governor->burst.phase == PHASE_WAITING)
		burst_put_forward(governor);
}

bool governor_service(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	bool is_due = ticker_clear(governor->timer_fd);

	ring_buffer__consume(governor->alarms);
	if (!governor->running)
		return false;
	if (is_due || burst->phase >= PHASE_OPEN)
		burst_step(governor, false);
	watch_if_due(governor);
	if (burst->phase >= PHASE_OPEN)
		return true;
	if (burst->phase == PHASE_WAITING) {
		if (clock_now_ns() - governor->drained_ns > DRAIN_PERIOD_NS) {
			self_samples_drain(&governor->samples);
			governor->drained_ns = clock_now_ns();
		}
		uprobes_recalibrate(governor->uprobes, RECALIBRATION_SHARE * governor->pace *
							       account_limit(&governor->account));
	}
	governor_set_alarm(governor, governor->unwatched_ns - governor_uncharged_ns(governor),
			   governor->max_hit_ns);
	return burst->phase != PHASE_WAITING;
}

void governor_pause(struct governor *governor)
{
	if (!governor->running)
		return;
	burst_step(governor, true);
	uprobes_charge_all(governor->uprobes);
	governor_tick(governor);
	self_samples_drain(&governor->samples);
	vec_for(unit, &governor->throttled)
		unit_skip_to_now(governor, *unit);
}

void governor_stop(struct governor *governor)
{
	governor->is_ending = true;
	self_samples_enable(&governor->samples, false);
	governor_pause(governor);
	governor->running = false;
	if (governor->burst.phase == PHASE_CLOSING)
		burst_step(governor, true);
	account_close(&governor->account);
}

void governor_free(struct governor *governor)
{
	for (size_t i = 0; i < governor->uprobes->target_count; i++) {
		if (governor->funcs[i])
			weights_clear(&governor->funcs[i]->weights);
		free(governor->funcs[i]);
	}
	free(governor->funcs);
	units_clear(governor);
	vec_free(&governor->burst.units);
	vec_free(&governor->burst.points);
	account_close(&governor->account);
	work_clock_clear(&governor->clock);
	saturation_clear(&governor->saturation);
	self_samples_clear(&governor->samples);
	ring_buffer__free(governor->alarms);
	fd_close(&governor->timer_fd);
	free(governor);
}

bool governor_has_throttled(const struct governor *governor, size_t func)
{
	return governor->funcs[func];
}

void governor_complete(struct governor *governor, size_t func, struct series *series,
		       const struct series *bursts)
{
	struct throttled *throttled = governor->funcs[func];
	__u64 exact = series->run_cnt;

	if (throttled) {
		series->run_cnt = extrapolation_read(&throttled->extrapolation,
						     exact + bursts->run_cnt + throttled->counted,
						     &series->estimate);
		weights_add(&throttled->weights, bursts, series->run_cnt - exact, false);
		weights_put(&throttled->weights, series);
		notes_merge(&series->notes, &bursts->notes);
		if (governor->uprobes->funcs[func].plan->loops)
			series->estimate.unknown =
				"it did not fit the budget, and bursts cannot tell its calls from its loop, which branches back to its entry";
	}
	series->has_unknown_self = governor->has_throttled;
	series->has_self &= !governor->has_throttled;
	if (!governor->samples.rings)
		return;
	series->has_sampled_self =
		governor->has_throttled && governor->uprobes->funcs[func].plan->size;
	series->sampled.total.value = series->sampled.self.value = governor->samples.self_ns[func];
}

void governor_report(const struct governor *governor, struct snapshot *snapshot)
{
	const struct self_samples *samples = &governor->samples;

	account_report(&governor->account, snapshot);
	if (governor->attach_err) {
		AUTO_FREE char *why = uprobes_explain(governor->uprobes, governor->attach_err);

		notes_add(&snapshot->notes, NOTE_MISSED_PROCESS,
			  "some probes could not be attached again, so calls are missing: %s", why);
	}
	if (!samples->rings || !governor->has_throttled)
		return;
	notes_add(&snapshot->notes, NOTE_SAMPLED_SELF,
		  "self time is the CPU time in a function's own code, from %llu samples so far",
		  samples->placed);
}
