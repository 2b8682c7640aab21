// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* About how much time the probes have taken from the target, and which functions are to blame. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/slowdown.h"
#include "method/uprobe/attach/scope.h"
#include "uprobe.skel.h"

#define WARNING_SHARE 0.1
#define CHECK_PERIOD_NS (500 * NS_PER_MS)
/* CPU time comes in ticks of 10 ms, so a smaller cost cannot be set against it. */
#define CHECK_MIN_NS (5.0 * NS_PER_MS)
/* Writing fewer takes less time than finding out how long it takes. */
#define MIN_BREAKPOINTS 1000
/* No calibration is so far off that the probes seem to cost this many times all CPU time. */
#define WORST_CALIBRATION 2

double uprobes_charge_point(struct uprobes *uprobes, size_t index)
{
	const struct point *live = &uprobes->points[index];
	struct point *seen = &uprobes->layout.points.items[index];
	__u32 emulated_rets = __atomic_load_n(&live->emulated_rets, __ATOMIC_ACQUIRE);
	__u64 hits = __atomic_load_n(&live->hits, __ATOMIC_RELAXED);
	double ns = uprobes->hit_costs[live->hit_kind].hit_ns;

	if (hits == seen->hits)
		return 0;
	if (live->flags & POINT_CROWDED)
		ns += (live->flags & POINT_FAST ? 2 : 1) * uprobes_other_links_ns(uprobes);
	ns *= (double)(hits - seen->hits);
	ns += (double)(__u32)(emulated_rets - seen->emulated_rets) *
	      (uprobes->hit_costs[HIT_EMULATED_RET].hit_ns -
	       uprobes->hit_costs[live->hit_kind].hit_ns);
	seen->emulated_rets = emulated_rets;
	uprobes->funcs[seen->target].cost_ns += ns;
	uprobes->slowdown.hits_ns += ns;
	uprobes->slowdown.hits += hits - seen->hits;
	seen->hits = hits;
	return ns;
}

/* The kernel writes all the breakpoints of a file anew into each program that loads it. */
static void count_loads(struct uprobes *uprobes)
{
	struct slowdown *slowdown = &uprobes->slowdown;
	const struct point *points = uprobes->layout.points.items;
	__u64 loads[FILE_BITS];

	memcpy(loads, uprobes->skel->bss->loads, sizeof(loads));
	vec_for(group, &uprobes->link_groups) {
		size_t file = group->count ? points[point_range_at(group, 0)].file : 0;

		slowdown->breakpoints +=
			(double)((loads[file] - slowdown->loads[file]) * group->count);
	}
	memcpy(slowdown->loads, loads, sizeof(loads));
	if (slowdown->breakpoints >= MIN_BREAKPOINTS && !slowdown->knows_breakpoint_ns) {
		slowdown->breakpoint_ns = uprobes_time_breakpoint(uprobes);
		slowdown->knows_breakpoint_ns = true;
	}
	slowdown->loads_ns = slowdown->breakpoints * slowdown->breakpoint_ns;
}

double uprobes_charge_all(struct uprobes *uprobes)
{
	vec_for(range, &uprobes->ranges) {
		for (size_t i = 0; !uprobes->budget && i < range->count; i++)
			uprobes_charge_point(uprobes, range->first + i);
	}
	count_loads(uprobes);
	return uprobes->slowdown.hits_ns + uprobes->slowdown.loads_ns;
}

static void func_costs_clear(struct func_costs *costs)
{
	vec_free(costs);
}

static struct func_costs costs_of(const struct uprobes *uprobes)
{
	struct func_costs costs = {};

	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct probed_func *func = &uprobes->funcs[i];

		if (func->cost_ns > 0)
			*vec_push(&costs) = (struct func_cost){ func->target->name, func->cost_ns };
	}
	return costs;
}

static bool is_by_new_processes(const struct uprobes *uprobes, double cost_ns, double held_ns)
{
	return held_ns > cost_ns || uprobes->slowdown.loads_ns > uprobes->slowdown.hits_ns;
}

static void warn(const struct uprobes *uprobes, double cost_ns, double held_ns, double cpu_ns)
{
	bool has_family = uprobes->config->child || uprobes->config->pid;
	AUTO(func_costs_clear) struct func_costs costs = costs_of(uprobes);
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = xcheck(open_memstream(&text, &size));

	if (is_by_new_processes(uprobes, cost_ns, held_ns)) {
		fputs("the probes slow the target, since each new process ", out);
		if (uprobes->budget)
			fputs("needs links of its own, which no budget limits", out);
		else
			fprintf(out, "needs all %zu of them; name fewer functions",
				uprobes->layout.points.count);
		slowdown_put_costliest(out, &costs, "; the most hits are in", true);
	} else {
		fprintf(out, "the probes cost the target about %.0f%% of %s",
			100 * (has_family ? fmin(cost_ns / cpu_ns, 1) : cost_ns / cpu_ns),
			has_family ? "its CPU time" : "a CPU while it runs");
		fputs(has_family ? "; for less, try 'method patch', add" : "; for less, add", out);
		slowdown_put_costliest(out, &costs, " 'budget 2%', or leave out", true);
	}
	fclose(out);
	log_warn("%s", text);
}

void uprobes_check_slowdown(struct uprobes *uprobes)
{
	struct slowdown *slowdown = &uprobes->slowdown;
	struct slowdown_reading now = { .taken_ns = clock_now_ns() };
	const struct slowdown_reading *last = &slowdown->last;
	double cost_ns, held_ns, cpu_ns;

	if (now.taken_ns < MAX(slowdown->checked_ns, last->taken_ns) + CHECK_PERIOD_NS)
		return;
	slowdown->checked_ns = now.taken_ns;
	if (uprobes->budget && !uprobes->skel->bss->forks)
		return;
	now.cost_ns = uprobes_charge_all(uprobes);
	now.held_ns = scope_held_ns(uprobes->scope);
	cost_ns = now.cost_ns - last->cost_ns;
	held_ns = (double)(now.held_ns - last->held_ns);
	if (slowdown->warned || cost_ns + held_ns < CHECK_MIN_NS)
		return;
	now.cpu_ns = scope_cpu_ns(uprobes->scope);
	cpu_ns = fmax((double)now.cpu_ns - (double)last->cpu_ns, 1);
	/*
	 * Nobody knows which part of the machine's time is the target's, so one CPU stands for it.
	 */
	if (!uprobes->config->child && !uprobes->config->pid)
		cpu_ns = fmin(fmax(cpu_ns, cost_ns), (double)(now.taken_ns - last->taken_ns));
	/* A budget limits the hits, but not what each new process costs. */
	slowdown->warned = cost_ns + held_ns > WARNING_SHARE * cpu_ns &&
			   (!uprobes->budget || is_by_new_processes(uprobes, cost_ns, held_ns));
	if (slowdown->warned)
		warn(uprobes, cost_ns, held_ns, cpu_ns);
	slowdown->last = now;
}

/* The machine may have been slower during calibration than in the run. */
static double within_cpu_time(struct uprobes *uprobes, double cost_ns, __u64 elapsed_ns)
{
	struct slowdown *slowdown = &uprobes->slowdown;
	const struct child *child = uprobes->config->child;
	bool is_whole =
		!uprobes->skel->bss->forks && (child || process_cpu_ns(uprobes->config->pid));

	if (cost_ns > (double)slowdown->known_cpu_ns)
		slowdown->known_cpu_ns = MAX(slowdown->known_cpu_ns, scope_cpu_ns(uprobes->scope));
	/* The rest was used by processes that have ended and that nobody here waited for. */
	if (!is_whole && cost_ns > WORST_CALIBRATION * (double)slowdown->known_cpu_ns)
		return fmin(cost_ns, (double)elapsed_ns * (double)sysconf(_SC_NPROCESSORS_ONLN));
	return fmin(cost_ns, (double)slowdown->known_cpu_ns);
}

void uprobes_note_slowdown(struct uprobes *uprobes, struct snapshot *snapshot)
{
	double cost_ns = uprobes_charge_all(uprobes);
	__u64 held_ns = scope_held_ns(uprobes->scope);
	AUTO(func_costs_clear) struct func_costs costs = {};

	if (!uprobes->slowdown.hits_ns && !held_ns)
		return;
	if (!uprobes->config->budget)
		costs = costs_of(uprobes);
	slowdown_note(snapshot, within_cpu_time(uprobes, cost_ns, snapshot->elapsed_ns),
		      (double)held_ns, &costs);
}
