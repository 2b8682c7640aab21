// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/state.h"

static size_t place_of(const struct sampling *self, __u32 id)
{
	return vec_lower_bound(stage, &self->stages, (*stage)->id < id);
}

struct stage *stages_find(const struct sampling *self, __u32 id)
{
	size_t at = place_of(self, id);

	return at < self->stages.count && self->stages.items[at]->id == id ? self->stages.items[at]
									   : NULL;
}

bool stage_is_in(const struct stage *stage, const struct sampled *row)
{
	vec_for(each, &stage->rows) {
		if (*each == row)
			return true;
	}
	return false;
}

__u64 stage_entry_runs(const struct stage *stage)
{
	__u64 runs = 0;

	vec_for(entry, &stage->entries)
		runs += entry_runs(entry);
	return runs;
}

static void stage_free(struct sampling *self, struct stage *stage)
{
	entries_clear(&stage->entries, &self->entry_progs);
	call_sites_clear(&stage->sites);
	vec_free(&stage->rows);
	free(stage);
}

static int compare_stages(const void *a, const void *b)
{
	return COMPARE((*(struct stage *const *)a)->id, (*(struct stage *const *)b)->id);
}

static void add_stage(struct sampling *self, struct sampled *row, struct prog_scan *scan,
		      const struct prog_chain *chain, __u32 id)
{
	struct stage *known = stages_find(self, id);
	struct stage *stage = known ?: xcalloc(1, sizeof(*stage));

	stage->id = id;
	stage->prog = entries_add(&stage->entries, &self->entry_progs, scan, chain, id);
	if (!stage_is_in(stage, row))
		*vec_push(&stage->rows) = row;
	if (known)
		return;
	if (!stage->prog->found.count || sampler_refusal(target_prog(stage_target(stage)))) {
		stage_free(self, stage);
		return;
	}
	vec_for(func, &target_prog(stage_target(stage))->funcs)
		sampler_add_code(self->sampler, stage->prog->tracked, func, NULL);
	*vec_push(&self->stages) = stage;
	vec_sort(&self->stages, compare_stages);
}

/*
 * A tail call leaves no trace of its caller in the stack. So a program that others lead to stands
 * alone: what it calls may have been reached past it.
 */
void stages_add(struct sampling *self, struct sampled *row, struct prog_scan *scan,
		const struct prog_chain *chain)
{
	AUTO(prog_ids_clear) struct prog_ids reached = {};
	__u32 id = row->target->id;
	bool begins = row->target->kind->is_program;

	*vec_push(&reached) = id;
	prog_chain_callees(chain, &reached);
	vec_for(entry, &row->entries)
		begins &= prog_ids_have(&reached, entry->prog->tracked->id);
	row->has_chain |= begins;
	vec_for(each, &reached) {
		if (row->has_chain || *each == id)
			add_stage(self, row, scan, chain, *each);
	}
}

void stages_remove(struct sampling *self, const struct sampled *row)
{
	for (size_t i = self->stages.count; i--;) {
		struct stage *stage = self->stages.items[i];

		for (size_t j = stage->rows.count; j--;) {
			if (stage->rows.items[j] == row)
				vec_erase(&stage->rows, &stage->rows.items[j]);
		}
		if (stage->rows.count)
			continue;
		sampler_forget_code(self->sampler, stage->prog->tracked, false);
		vec_erase(&self->stages, &self->stages.items[i]);
		stage_free(self, stage);
	}
}
