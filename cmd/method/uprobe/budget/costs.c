// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Charges the hits of the probes to the budget, and has the probes wake the governor. */
#include <math.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/state.h"
#include "result/estimate.h"
#include "uprobe.skel.h"

/* A target that hardly runs earns as if it used this share of a CPU, or no probe would ever fit. */
#define MIN_PACE 0.1
#define PACE_FADE_NS (500.0 * NS_PER_MS)
#define SWITCHES_FADE_NS (50.0 * NS_PER_MS)
/* With more of its time in probes than this, a target no longer switches context as usual. */
#define MAX_FREE_LOAD 0.05
#define LOST_CLOCK_NS (5.0 * NS_PER_MS)

void governor_set_alarm(struct governor *governor, double cost_ns, double hit_ns)
{
	struct uprobe_bpf__bss *shared = governor->uprobes->skel->bss;
	__u64 hits = (__u64)fmax(cost_ns / fmax(hit_ns, 1), 0) + 1;
	__u64 due = __atomic_load_n(&shared->all_hits, __ATOMIC_SEQ_CST) + hits;

	__atomic_store_n(&shared->alarm_at, due, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&shared->all_hits, __ATOMIC_SEQ_CST) >= due)
		ticker_once(governor->timer_fd, 0);
}

/*
 * A classic probe loses its program at once and its breakpoint about half-way through being closed.
 * Nothing counts the traps in between, so they are estimated.
 */
static void charge_lingering(struct governor *governor)
{
	double work_ns = governor->clock.work_ns - governor->now.work_ns;
	double load = governor->lingering_load;

	if (!load)
		return;
	governor->uprobes->slowdown.hits_ns += work_ns * load / (1 + load) / 2;
	if (!closer_backlog(governor->uprobes->closer))
		governor->lingering_load = 0;
}

static struct moment moment_of(const struct work_clock *clock)
{
	return (struct moment){ .elapsed_ns = clock->elapsed_ns,
				.work_ns = clock->work_ns,
				.clock_cost_ns = clock->cost_ns,
				.timed_ns = clock->timed_ns,
				.switches = clock->switches };
}

static void learn_switches(struct governor *governor, const struct moment *now)
{
	double timed_ns = now->timed_ns - governor->now.timed_ns;
	double keep = exp(-timed_ns / SWITCHES_FADE_NS);

	if (governor->burst.phase >= PHASE_OPEN ||
	    now->cost_ns - governor->now.cost_ns > MAX_FREE_LOAD * timed_ns)
		return;
	governor->free_switches =
		keep * governor->free_switches + (double)(now->switches - governor->now.switches);
	governor->free_ns = keep * governor->free_ns + timed_ns;
}

/*
 * The kernel takes the counters away from a process that runs a set-user-id program. Its hits then
 * cost more than all its work, from some moment on. Hits are charged after the clock is read, so
 * the newest charge waits for the next reading.
 */
static bool is_clock_lost(struct governor *governor, const struct moment *now)
{
	double spare_ns = 2 * now->work_ns - now->cost_ns - governor_uncharged_ns(governor);

	if (governor->clock.source != WORK_THREADS) {
		governor->max_spare_ns = spare_ns;
		return false;
	}
	governor->max_spare_ns = fmax(governor->max_spare_ns, spare_ns);
	return 2 * now->work_ns - governor->now.cost_ns < governor->max_spare_ns - LOST_CLOCK_NS;
}

void governor_tick(struct governor *governor)
{
	const struct slowdown *slowdown = &governor->uprobes->slowdown;
	struct moment now = moment_of(&governor->clock);
	double elapsed_ns = (double)(now.elapsed_ns - governor->now.elapsed_ns);
	double work_ns = now.work_ns - governor->now.work_ns;
	double credit_ns = fmax(MIN_PACE * elapsed_ns - work_ns, 0);
	__u64 keeper_ns =
		growth(governor->keeper_cpu_ns, scope_keeper_cpu_ns(governor->uprobes->scope));
	double cost_ns, base_ns;

	charge_lingering(governor);
	now.cost_ns = slowdown->hits_ns;
	cost_ns = slowdown->hits_ns + slowdown->loads_ns - governor->paid_ns;
	base_ns = work_clock_is_cpu_time(&governor->clock) ? work_ns - cost_ns : work_ns;
	governor->paid_ns += cost_ns;
	governor->keeper_cpu_ns += keeper_ns;
	governor->base_ns += base_ns + credit_ns;
	account_advance(&governor->account, base_ns, credit_ns,
			cost_ns + (double)keeper_ns + now.clock_cost_ns -
				governor->now.clock_cost_ns +
				work_ns * self_samples_load(&governor->samples));
	if (elapsed_ns > 0 && governor->burst.phase < PHASE_OPEN)
		governor->work_pace = faded_mean(governor->work_pace, work_ns / elapsed_ns,
						 elapsed_ns, PACE_FADE_NS);
	governor->pace = fmax(governor->work_pace, MIN_PACE);
	learn_switches(governor, &now);
	if (is_clock_lost(governor, &now))
		work_clock_give_up(&governor->clock);
	governor->now = now;
}

void governor_reset_clock(struct governor *governor)
{
	work_clock_read(&governor->clock);
	governor->now = moment_of(&governor->clock);
	governor->watched = governor->now;
	governor->keeper_cpu_ns = scope_keeper_cpu_ns(governor->uprobes->scope);
	governor->pace = governor->work_pace = 1;
}

double governor_uncharged_ns(const struct governor *governor)
{
	const struct uprobes *uprobes = governor->uprobes;
	__u64 known = uprobes->slowdown.hits;

	vec_for(range, &uprobes->calibration_ranges) {
		for (size_t i = range->first; i < range->first + range->count; i++)
			known += uprobes->points[i].hits;
	}
	return (double)growth(known, uprobes->skel->bss->all_hits) * governor->max_hit_ns;
}
