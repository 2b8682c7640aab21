// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/owners.h"

#include <math.h>
#include <sys/param.h>

#include "result/breakdown.h"
#include "result/row.h"

/* The rows of one program. */
struct member {
	const struct row *rows;
	size_t count;
	bool in_another; /* its cost is in that of the program that calls it */
};

struct members {
	struct member *items;
	size_t count;
	size_t room;
};

/* One metric of one owner, while it is added up. */
struct sum {
	struct row *row;
	double runs; /* those behind the row's value */
	double variance; /* of that value, in squares of half its interval */
	double hook;
	double hook_alone;
	double hook_spread;
	double max_hook;
	bool hook_is_missing;
	const struct row *unsampled; /* of a program that ran, and in which no sample fell */
};

static __u32 owner_of(const struct member *member)
{
	return owner_id(&member->rows->target->attach_info->owner);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left;
	const struct member *b = right;

	return COMPARE(owner_of(a), owner_of(b))
		       ?: COMPARE(a->rows->target->id, b->rows->target->id);
}

static bool is_in_another(const struct report *programs, const struct row *row)
{
	if (!row->has_runs)
		return notes_have(&row->notes, NOTE_TAIL_CALL_TARGET) ||
		       notes_have(&row->notes, NOTE_BILLED_TO_CALLER);
	for (size_t i = 0; row->target->extends && i < programs->rows.count; i++) {
		const struct row *other = &programs->rows.items[i];

		if (other->target->id == row->target->extends && other->target->kind->is_program)
			return other->has_runs;
	}
	return false;
}

static int compare_maps(const void *a, const void *b)
{
	return COMPARE(((const struct map_size *)a)->id, ((const struct map_size *)b)->id);
}

static void add_up_memory(const struct members *members, struct attach_info *sum)
{
	bool known = true;

	vec_for(member, members) {
		const struct attach_info *own = member->rows->target->attach_info;

		known &= own->memory_bytes != 0;
		sum->memory_bytes += own->code_bytes;
		vec_for(map, &own->maps)
			*vec_push(&sum->maps) = *map;
	}
	vec_sort(&sum->maps, compare_maps);
	vec_for(map, &sum->maps)
		sum->memory_bytes +=
			map == sum->maps.items || map->id != map[-1].id ? map->bytes : 0;
	if (!known)
		sum->memory_bytes = 0;
}

static const struct target *add_target(struct report *report, const struct members *members)
{
	const struct owner *owner = &members->items->rows->target->attach_info->owner;
	struct target *target = targets_add(&report->owners, &owner_kind, owner_name(owner));
	struct attach_info *sum = xcalloc(1, sizeof(*sum));

	sum->located = true;
	sum->owner = *owner;
	sum->owner.cgroup = xstrdup(owner->cgroup);
	add_up_memory(members, sum);
	target->attach_info = target->detail = sum;
	target->detail_free = attach_info_free;
	target->programs = members->count;
	return target;
}

static const struct row *row_for(const struct member *member, const struct metric *metric)
{
	for (const struct row *row = member->rows; row < member->rows + member->count; row++) {
		if (!strcmp(row->metric->name, metric->name))
			return row;
	}
	return NULL;
}

/* Each kind is given once. One that does not fit an owner names the first program that has it. */
static void add_notes(struct row *row, const struct row *part)
{
	static const enum note_id within_the_sum[] = {
		NOTE_INCLUDES_TAIL_CALLS, NOTE_EXCLUDES_TAIL_CALL, NOTE_TAIL_CALL_TARGET,
		NOTE_PER_ENTRY_RUN,	  NOTE_REPLACEMENT,	   NOTE_NEAR_OVERHEAD,
	};

	vec_for(note, &part->notes) {
		bool wanted = !notes_have(&row->notes, note->id);

		for (size_t i = 0; i < ARRAY_SIZE(within_the_sum); i++)
			wanted &= note->id != within_the_sum[i];
		if (wanted && (note->id == NOTE_FALLBACK || note->id == NOTE_SLOWS_SYSCALLS))
			notes_add(&row->notes, note->id, "%s", note->text);
		else if (wanted)
			notes_add(&row->notes, note->id, "%s: %s", part->target->name, note->text);
	}
}

static void add_slices(struct row_slices *sums, const struct row_slices *parts)
{
	sums->known &= parts->known;
	vec_for(part, parts) {
		struct row_slice *sum = sums->items;

		while (sum && sum < sums->items + sums->count && sum->key != part->key)
			sum++;
		if (!sum || sum == sums->items + sums->count) {
			sum = vec_push(sums);
			*sum = (struct row_slice){ part->has_key, true, true, .key = part->key };
		}
		sum->name = sum->name ?: xstrdup(part->name);
		sum->has_runs &= part->has_runs;
		sum->has_value &= part->has_value;
		sum->run_cnt += part->run_cnt;
		sum->measured_cnt += part->measured_cnt;
		sum->value += part->value;
		sum->value_raw += part->value_raw;
		sum->value_probes += part->value_probes;
	}
}

static void add_hook(struct sum *sum, const struct row *part)
{
	double cost = part->hook.cost.per_run * (double)part->own_runs;

	sum->row->hook.kind = sum->row->hook.kind ?: part->hook.kind;
	sum->hook_is_missing |= part->hook.kind && !part->hook.cost.done && part->own_runs;
	if (!part->hook.cost.done)
		return;
	if (!sum->row->hook.cost.done || cost > sum->max_hook) {
		sum->row->hook.kind = part->hook.kind;
		sum->max_hook = cost;
	}
	sum->row->hook.cost.done = true;
	sum->row->hook.has_syscall_cost |= part->hook.has_syscall_cost;
	sum->row->hook.syscall_cost += part->hook.syscall_cost;
	sum->row->hook.alone.syscall_cost += part->hook.alone.syscall_cost;
	sum->hook += cost;
	sum->hook_alone += part->hook.alone.per_run * (double)part->own_runs;
	sum->hook_spread += part->hook.cost.spread * (double)part->own_runs;
}

static void add_costs(struct sum *sum, const struct row *part)
{
	struct row *row = sum->row;

	row->has_value = row->has_raw = true;
	row->value += part->value;
	row->value_raw += part->value_raw;
	row->value_probes += part->value_probes;
	row->measured_cnt += MIN(part->measured_cnt, part->own_runs);
	row->has_ci95 |= part->has_ci95;
	sum->runs += (double)part->own_runs;
	if (part->has_ci95)
		sum->variance +=
			pow((part->ci95[1] - part->per_run.mean) * (double)part->run_cnt, 2);
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		row->lost[loss] += part->lost[loss];
	for_each_dimension(by)
		add_slices(&row->by[by], &part->by[by]);
	add_hook(sum, part);
}

/* The owner's estimate rests on the samples of all its programs, so this one adds only runs. */
static void add_unsampled(struct sum *sum, const struct row *part)
{
	sum->unsampled = part;
	sum->runs += (double)part->own_runs;
	add_hook(sum, part);
}

static void add_member(struct sum *sum, const struct member *member)
{
	struct row *row = sum->row;
	const struct row *part = row_for(member, row->metric);
	const struct row *any = part ?: member->rows;
	bool is_idle = any->has_runs && !any->run_cnt;

	row->method = !row->method || !strcmp(row->method, any->method) ? any->method : "mixed";
	row->has_runs |= any->has_runs;
	row->run_cnt += any->own_runs;
	if (!is_idle || (part && part->hook.syscall_cost))
		add_notes(row, any);
	if (part && part->has_value)
		add_costs(sum, part);
	else if (part && row_lacks_samples(part))
		add_unsampled(sum, part);
	else if (!is_idle && !row->error)
		row->error = xasprintf("%s: %s", any->target->name,
				       part && part->error ? part->error
							   : "its method lacks this metric");
}

static void conclude(const struct sum *sum)
{
	struct row *row = sum->row;
	double runs = fmax(sum->runs, 1);

	if (sum->unsampled && !row->value) {
		row->has_value = row->has_raw = false;
		row->error = row->error ?: xstrdup(sum->unsampled->error);
	}
	/* What idle programs add up to says nothing about those that ran unmeasured. */
	if (row->error && !sum->runs)
		row->has_value = row->has_raw = false;
	if (row->error && row->has_value) {
		notes_add(&row->notes, NOTE_NOT_MEASURED, "the %s leaves out %s", row->metric->name,
			  row->error);
		free(take_ptr(row->error));
	}
	if (!row->has_value && !row->error)
		row->error = xstrdup("its programs run only inside others, and count as those");
	row->own_runs = row->run_cnt;
	row->per_run = (struct cost){ .has_mean = row->has_value && sum->runs > 0,
				      .mean = (double)row->value / runs };
	row->has_ci95 &= row->per_run.has_mean;
	row->ci95[0] = fmax(row->per_run.mean - sqrt(sum->variance) / runs, 0);
	row->ci95[1] = row->per_run.mean + sqrt(sum->variance) / runs;
	row->hook.cost.done &= sum->hook > 0 || !sum->hook_is_missing;
	row->hook.cost.per_run = sum->hook / runs;
	row->hook.cost.spread = sum->hook_spread / runs;
	row->hook.has_total = row->hook.cost.done && row->has_value;
	row->hook.total = row->value + (__u64)round(sum->hook) + row->hook.syscall_cost;
	row->hook.alone.per_run = sum->hook_alone / runs;
	row->hook.alone.total =
		row->value + (__u64)round(sum->hook_alone) + row->hook.alone.syscall_cost;
	for_each_dimension(by) {
		vec_for(slice, &row->by[by]) {
			slice->per_run.has_mean =
				slice->has_runs && slice->has_value && slice->run_cnt;
			slice->per_run.mean = (double)slice->value / (double)MAX(slice->run_cnt, 1);
		}
		if (!row->by[by].known || !row->has_value)
			row_clear_slices(&row->by[by]);
		else
			row_sort_slices(&row->by[by]);
	}
}

static void add_row(struct report *report, const struct target *target, const struct metric *metric,
		    const struct members *members)
{
	struct sum sum = { .row = vec_push(&report->rows) };

	*sum.row = (struct row){ .target = target, .metric = metric };
	for_each_dimension(by) {
		if (report->view.by[by])
			sum.row->by[by] =
				(struct row_slices){ .dimension = &dimensions[by], .known = true };
	}
	vec_for(member, members) {
		if (!member->in_another)
			add_member(&sum, member);
	}
	sum.row->method = sum.row->method ?: members->items->rows->method;
	conclude(&sum);
}

static int compare_metrics(const void *left, const void *right)
{
	const struct metric *a = *(const struct metric *const *)left;
	const struct metric *b = *(const struct metric *const *)right;

	return COMPARE(a->order, b->order) ?: COMPARE(a, b);
}

static bool has_syscall_cost(const struct member *member)
{
	for (size_t i = 0; i < member->count; i++) {
		if (member->rows[i].hook.syscall_cost)
			return true;
	}
	return false;
}

static void add_owner(struct report *report, const struct members *members)
{
	VEC(const struct metric *) metrics = {};
	const struct target *target;
	bool shows = report->view.zeros;

	vec_for(member, members) {
		shows |= member->rows->run_cnt || member->rows->target->named ||
			 has_syscall_cost(member) ||
			 (!member->rows->has_runs && !member->in_another);
	}
	report->idle += !shows;
	if (!shows)
		return;
	target = add_target(report, members);
	vec_for(member, members) {
		for (size_t i = 0; i < member->count; i++)
			*vec_push(&metrics) = member->rows[i].metric;
	}
	vec_sort(&metrics, compare_metrics);
	vec_for(metric, &metrics) {
		if (metric == metrics.items || *metric != metric[-1])
			add_row(report, target, *metric, members);
	}
	vec_free(&metrics);
}

void owners_add_rows(const struct report *programs, struct report *report)
{
	struct members all = {};

	for (size_t i = 0, count; i < programs->rows.count; i += count) {
		const struct row *rows = &programs->rows.items[i];

		count = report_rows_of_target(programs, rows);
		if (rows->target->kind->is_program)
			*vec_push(&all) =
				(struct member){ rows, count, is_in_another(programs, rows) };
	}
	vec_sort(&all, compare_members);
	for (size_t first = 0, end; first < all.count; first = end) {
		for (end = first;
		     end < all.count && owner_of(&all.items[end]) == owner_of(&all.items[first]);)
			end++;
		add_owner(report,
			  &(struct members){ .items = &all.items[first], .count = end - first });
	}
	vec_free(&all);
}
