// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `budget`: every call is counted, and of a function that does not fit, one in N is timed. */
#include <math.h>
#include <sys/param.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "method/patch/state.h"
#include "method/throttle/shares.h"

/* Looking at the counts takes this share of the budget, and timing gets at least as much. */
#define SMALL_SHARE 0.1

struct func_budget {
	__u64 runs; /* at the last look */
	struct throttle_level level;
};

struct patch_budget {
	struct account account;
	struct backoff backoff;
	__u64 cpu_ns;
	double cost_ns;
	bool is_over; /* by counting alone, at some look */
	struct func_budget funcs[];
};

static __u64 cpu_ns_with_reaped(pid_t pid)
{
	struct process status;

	return process_read(pid, &status) ? process_cpu_ns(pid) + status.reaped_cpu_ns : 0;
}

/* A process that has ended is in its parent's figure. */
static __u64 family_cpu_ns(const struct patcher *self)
{
	const struct child *child = self->config->child;
	__u64 ns = child && child->ended ? child->cpu_ns : cpu_ns_with_reaped(self->processes.root);

	vec_for(process, &self->processes.list) {
		if ((*process)->pid && (*process)->pid != self->processes.root)
			ns += cpu_ns_with_reaped((*process)->pid);
	}
	return ns;
}

void patch_budget_start(struct patcher *self)
{
	struct patch_budget *budget =
		xcalloc(1, sizeof(*budget) + self->patches.funcs.count * sizeof(*budget->funcs));

	account_open(&budget->account, self->config->budget);
	budget->backoff.duty = (unsigned int)ceil(1 / (SMALL_SHARE * self->config->budget->limit));
	budget->cpu_ns = family_cpu_ns(self);
	self->budget = budget;
}

static void set_levels(struct patcher *self, const struct cell_sums *sums, double work_ns)
{
	struct patch_budget *budget = self->budget;
	double limit = account_limit(&budget->account);
	double ns_per_tick = self->ticks.ns_per_tick;
	VEC(struct claim) claims = {};
	double counting_load = 0;

	vec_for(sum, sums) {
		struct func_budget *func = &budget->funcs[sum->func];
		double rate = (double)growth(func->runs, sum->runs) / work_ns;

		if (sum->by != WHOLE)
			continue;
		func->runs = sum->runs;
		func->level.every = func->level.every ?: self->config->every;
		counting_load += rate * patch_untimed_ns(self, sum->func);
		/* The hook thins out a function that is new to us as its calls grow. */
		if (sum->runs >= UNTHROTTLED_CALLS / 4)
			*vec_push(&claims) = (struct claim){
				.measuring_load = rate * ns_per_tick *
						  fmax(self->costs.timed - self->costs.untimed, 0),
				.level = func->level,
				.owner = func,
			};
	}
	budget->is_over |= counting_load > limit;
	shares_divide(claims.items, claims.count,
		      fmax((1 - 2 * SMALL_SHARE) * limit - counting_load, SMALL_SHARE * limit),
		      self->config->every, true);
	vec_for(claim, &claims) {
		struct func_budget *func = claim->owner;

		func->level = claim->level;
		self->memory.shared->funcs[func - budget->funcs].every = func->level.every;
	}
	vec_free(&claims);
}

static void settle(struct patcher *self, const struct cell_sums *sums)
{
	struct patch_budget *budget = self->budget;
	__u64 used_ns = growth(budget->cpu_ns, family_cpu_ns(self));
	double cost_ns = -budget->cost_ns;
	double work_ns;

	if (!used_ns)
		return;
	vec_for(sum, sums)
		cost_ns += sum->by == WHOLE ? patch_cost_ns(self, sum) : 0;
	cost_ns = fmin(fmax(cost_ns, 0), (1 - SMALL_SHARE) * (double)used_ns);
	work_ns = (double)used_ns - cost_ns;
	budget->cpu_ns += used_ns;
	budget->cost_ns += cost_ns;
	account_advance(&budget->account, work_ns, cost_ns);
	set_levels(self, sums, work_ns);
}

void patch_budget_service(struct patcher *self)
{
	AUTO(cell_sums_clear) struct cell_sums sums = {};

	if (!self->budget || !backoff_begin(&self->budget->backoff))
		return;
	patch_collect(self, &sums);
	settle(self, &sums);
	backoff_end(&self->budget->backoff);
}

void patch_budget_report(struct patcher *self, const struct cell_sums *sums,
			 struct snapshot *snapshot)
{
	if (!self->budget)
		return;
	settle(self, sums);
	account_report(&self->budget->account, snapshot);
	if (self->budget->is_over && snapshot->budget.used > snapshot->budget.limit)
		notes_add(
			&snapshot->notes, NOTE_OVER_BUDGET,
			"counting every call has cost more than the budget; ask for 'runs' alone, leave out the functions with the most calls, or use 'method uprobe'");
}

void patch_budget_free(struct patch_budget *budget)
{
	account_close(&budget->account);
	free(budget);
}
