// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* All that the hook has counted: in the processes that run, and in those that have ended. */
#include <math.h>

#include "base/clock.h"
#include "method/patch/state.h"

#define RETIRE_PERIOD_NS (100 * NS_PER_MS)

static void describe_callers(struct patcher *self)
{
	if (!self->config->by[BY_CALLER])
		return;
	ticks_pair(&self->ticks);
	vec_for(process, &self->processes.list)
		patch_describe_callers(self, *process);
}

void patch_retire(struct patcher *self)
{
	if (clock_now_ns() < self->retired_ns + RETIRE_PERIOD_NS)
		return;
	self->retired_ns = clock_now_ns();
	hooked_find_ended(&self->processes);
	describe_callers(self);
	vec_for(item, &self->processes.list) {
		struct hooked_process *process = *item;

		if (!process->has_ended)
			continue;
		/* Its records name it by a chunk, so it stays until they have been read. */
		process->records_end = process->records_end ?: patch_records_head(self);
		process->is_retired = self->reader.next >= process->records_end;
		if (process->is_retired)
			cell_sums_add(&self->retired, self, process);
		if (process->is_retired && patcher_settings(self)->flags & HOOK_TREE)
			patch_add_tree(&self->retired_tree, self, process);
	}
	if (self->retired.count > 2 * self->retired_merged) {
		cell_sums_merge(&self->retired);
		self->retired_merged = self->retired.count;
	}
	hooked_drop_retired(&self->processes);
}

void patch_collect(struct patcher *self, struct cell_sums *sums)
{
	hooked_update(&self->processes);
	vec_for(retired, &self->retired) {
		struct cell_sum *copy = vec_push(sums);

		*copy = *retired;
		copy->tally = (struct tally){};
		tally_merge(&copy->tally, &retired->tally);
	}
	vec_for(process, &self->processes.list)
		cell_sums_add(sums, self, *process);
	cell_sums_merge(sums);
	describe_callers(self);
}

double patch_untimed_ns(const struct patcher *self, __u32 func)
{
	return self->ticks.ns_per_tick * (self->patches.funcs.items[func].has_exits
						  ? self->costs.untimed
						  : self->costs.counted);
}

double patch_cost_ns(const struct patcher *self, const struct cell_sum *whole)
{
	__u64 timed = whole->tally.count - whole->tally.extrapolated;

	return (double)timed * self->costs.timed * self->ticks.ns_per_tick +
	       (double)growth(timed, whole->runs) * patch_untimed_ns(self, whole->func);
}
