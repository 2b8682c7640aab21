// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the hook's cells, each of one thread, to sums by function and key. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/patch/state.h"

static struct tally tally_of(const struct patcher *self, const struct hook_cell *cell)
{
	const struct hook_settings *settings = patcher_settings(self);
	struct tally tally = {
		.count = cell->count,
		.extrapolated = MIN(cell->extrapolated, cell->count),
		.sum = (__u64)llround(patcher_ns(self, (__s64)(cell->raw & INT64_MAX))),
		.callees = llround(patcher_ns(self, cell->callees)),
		.min = MIN(cell->min_ns, cell->max_ns),
		.max = cell->max_ns,
	};

	tally.nested = (__s64)tally.sum - llround(patcher_ns(self, cell->net));
	for (__u32 block = 0; cell->count && block < BUCKET_BLOCKS; block++) {
		const volatile __u64 *buckets = hook_memory_at(
			&self->memory, cell->blocks[block] & (settings->shared_size - BLOCK_BYTES));

		for (__u32 i = 0; cell->blocks[block] && i < HIST_STEPS; i++)
			tally_add_bucket(&tally, block * HIST_STEPS + i, buckets[i]);
	}
	return tally;
}

/* An address means something only in one process at one time, so each cell has a key of its own. */
static __s64 caller_key(const struct hooked_process *process, const struct hook_cell *cell)
{
	const __u64 factor = 0x9e3779b97f4a7c15ULL;

	return (__s64)(((cell->first_tick * factor + (__u64)cell->key) * factor +
			process->given_pid + process->first_tid) *
			       factor >>
		       1);
}

static void set_key(const struct patcher *self, const struct hooked_process *process,
		    const struct hook_cell *cell, struct cell_sum *sum)
{
	__u64 word = (__u64)cell->key;

	switch (cell->kind) {
	case CELL_RET:
		sum->by = BY_RET;
		sum->key = cell->key;
		break;
	case CELL_CALLER:
		sum->by = BY_CALLER;
		sum->key = cell->key ? caller_key(process, cell) : SLICE_UNKNOWN;
		break;
	case CELL_ARG:
		sum->by = BY_ARG;
		sum->key = !patch_arg_value(self, cell->func, 0, &word) ? SLICE_UNKNOWN
			   : (__s64)word <= SLICE_UNKNOWN		? SLICE_OTHER
									: (__s64)word;
		break;
	default:
		sum->by = WHOLE;
	}
	if (cell->is_other)
		sum->key = SLICE_OTHER;
}

static void add_cell(struct cell_sums *sums, const struct patcher *self,
		     const struct hooked_process *process, const struct hook_cell *cell)
{
	struct cell_sum *sum = vec_push(sums);
	struct cell_sum *own;

	*sum = (struct cell_sum){ cell->func, .runs = cell->runs, .untimed = cell->untimed,
				  .has_untimed_callees = cell->has_untimed_callees,
				  .tally = tally_of(self, cell) };
	set_key(self, process, cell, sum);
	if (sum->by != WHOLE || !self->config->by[BY_PROCESS])
		return;
	own = vec_push(sums);
	*own = (struct cell_sum){ cell->func, BY_PROCESS, process->pid ?: SLICE_UNKNOWN,
				  .runs = cell->runs };
	memcpy(own->name, process->comm, sizeof(own->name));
	tally_merge(&own->tally, &own[-1].tally);
}

void cell_sums_add(struct cell_sums *sums, const struct patcher *self,
		   const struct hooked_process *process)
{
	const struct hook_memory *memory = &self->memory;
	struct hook_cell cell;

	vec_for(chunk, &process->chunks) {
		__u32 at = hook_memory_chunk_at(memory, chunk->index);

		for (__u32 left = hook_memory_cell_count(memory, chunk->index); left--;
		     at += patcher_settings(self)->cell_size) {
			if (hook_memory_cell(memory, at, &cell) && cell.kind != CELL_NODE)
				add_cell(sums, self, process, &cell);
		}
	}
}

static int compare_sums(const void *left, const void *right)
{
	const struct cell_sum *a = left;
	const struct cell_sum *b = right;

	return COMPARE(a->func, b->func) ?: COMPARE(a->by, b->by) ?: COMPARE(a->key, b->key);
}

void cell_sums_merge(struct cell_sums *sums)
{
	size_t kept = 0;

	vec_sort(sums, compare_sums);
	vec_for(sum, sums) {
		struct cell_sum *into = kept ? &sums->items[kept - 1] : NULL;

		if (!into || compare_sums(into, sum)) {
			sums->items[kept++] = *sum;
			continue;
		}
		into->runs += sum->runs;
		into->untimed += sum->untimed;
		into->has_untimed_callees |= sum->has_untimed_callees;
		tally_merge(&into->tally, &sum->tally);
		tally_clear(&sum->tally);
	}
	sums->count = kept;
}

void cell_sums_clear(struct cell_sums *sums)
{
	vec_for(sum, sums)
		tally_clear(&sum->tally);
	vec_free(sums);
}

void patch_describe_callers(const struct patcher *self, struct hooked_process *process)
{
	const struct key_sink *sink = &self->config->key_sink;
	const struct hook_memory *memory = &self->memory;
	struct hook_cell cell;

	vec_for(chunk, &process->chunks) {
		__u32 count = hook_memory_cell_count(memory, chunk->index);

		for (; chunk->described < count; chunk->described++) {
			__u32 at = hook_memory_chunk_at(memory, chunk->index) +
				   chunk->described * sizeof(cell);

			if (!hook_memory_cell(memory, at, &cell) || cell.kind != CELL_CALLER ||
			    !cell.key)
				continue;
			sink->take(sink->context,
				   &(struct key_detail){
					   .key = caller_key(process, &cell),
					   .time_ns = cell.first_tick
							      ? ticks_to_time(&self->ticks,
									      cell.first_tick)
							      : clock_now_ns(),
					   .pid = process->pid,
					   .dimension = BY_CALLER,
					   .caller.address = (__u64)cell.key,
				   });
		}
	}
}
