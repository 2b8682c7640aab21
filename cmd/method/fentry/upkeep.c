// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What happens to targets while they are probed: other tracers come, and owners let go. */
#include <errno.h>

#include "base/clock.h"
#include "method/fentry/state.h"
#include "method/fentry/try.h"

#define CHECK_PERIOD_NS (200 * NS_PER_MS)

enum fentry_device fentry_device_of(const struct target *target)
{
	const struct prog *prog = target_prog(target);
	enum bpf_prog_type type = target->verdict_type ? prog->extends : prog->type;

	if (!target->kind->is_program)
		return DEVICE_NONE;
	if (type == BPF_PROG_TYPE_SCHED_CLS || type == BPF_PROG_TYPE_SCHED_ACT)
		return DEVICE_OF_SKB;
	return type == BPF_PROG_TYPE_XDP ? DEVICE_OF_XDP : DEVICE_NONE;
}

__u64 fentry_run_count(const struct fentry_group *group, const struct fentry_func *func)
{
	__u64 runs = READ_ONCE(fentry_site_at(&group->arrays, func->site)->stateless_runs);

	for (__u32 cpu = 0; cpu < group->arrays.object->settings.cpu_limit; cpu++) {
		const struct fentry_state *state = fentry_state_at(&group->arrays, func->site, cpu);

		runs += state ? READ_ONCE(state->run_cnt) : 0;
	}
	return runs;
}

int fentry_func_attach(const struct fentry_group *group, struct fentry_func *func)
{
	AUTO_CLOSE int fd = prog_open(target_prog(func->target));
	struct fentry_place place = {
		.site = func->site,
		.target_fd = fd,
		.btf_id = target_prog_func(func->target)->btf_id,
		.ret_slot =
			target_prog_func(func->target)->ret_size ? func->shape.arg_count + 1 : 0,
		.guard = func->shape.guard,
		.device = fentry_device_of(func->target),
		.funcs = func->funcs,
	};

	func->misses_seen = (struct fentry_misses){};
	func->runs_at_attach = fentry_run_count(group, func);
	return fd < 0 ? fd : fentry_attach(&group->arrays, &place, &func->pair);
}

/* The kernel counts the runs of the probe's own program exactly while statistics are on. */
static void refresh_counts(const struct fentry_group *group, struct fentry_func *func)
{
	__u64 runs = fentry_run_count(group, func) - func->runs_at_attach;
	struct bpf_prog_info entry = fentry_hook_info(&func->pair.entry);
	struct bpf_prog_info exit = fentry_hook_info(&func->pair.exit);
	bool on = func->costs && func->costs->stats_on;

	if (!entry.id || (!exit.id && func->pair.exit.prog_id))
		return;
	func->misses.entry += entry.recursion_misses - func->misses_seen.entry;
	func->misses.exit += exit.recursion_misses - func->misses_seen.exit;
	func->misses_seen = (struct fentry_misses){ entry.recursion_misses, exit.recursion_misses };
	if (func->costs &&
	    (on ? entry.run_cnt + group->arrays.object->settings.cpu_limit < runs : entry.run_cnt))
		notes_add(
			&func->notes, NOTE_DISTURBED,
			"run-time statistics were switched %s after calibration, so costs read too %s",
			on ? "off" : "on", on ? "low" : "high");
}

static void look_for_tracers(struct fentry *fentry)
{
	AUTO(prog_links_clear) struct prog_links links = {};
	AUTO(prog_ids_clear) struct prog_ids own = {};

	if (!metric_set_counts_only(fentry->plan.metrics))
		prog_links_add_new(&links, &fentry->latest_link);
	if (!links.count)
		return;
	fentry_for_each(fentry, group, func)
	{
		*vec_push(&own) = func->pair.entry.prog_id;
		*vec_push(&own) = func->pair.exit.prog_id;
	}
	prog_ids_sort(&own);
	vec_for(link, &links) {
		if (prog_ids_have(&own, link->prog_id))
			continue;
		fentry_for_each(fentry, group, func)
		{
			if (prog_link_traces(link, func->target, func->target->kind->is_program))
				notes_add(&func->notes, NOTE_DISTURBED, PROG_TRACED_NOTE);
		}
	}
}

void fentry_refresh(struct fentry *fentry)
{
	sparse_states_fetch(&fentry->sparse);
	fentry_for_each(fentry, group, func) refresh_counts(*group, func);
	look_for_tracers(fentry);
}

struct fentry_func *fentry_program_end(const struct fentry_group *group, struct fentry_func *first)
{
	struct fentry_func *end = first + 1;

	while (end < group->funcs.items + group->funcs.count && end->target && !end->tracked)
		end++;
	return end;
}

void fentry_program_detach(const struct fentry_group *group, struct fentry_func *first)
{
	for (struct fentry_func *func = first, *end = fentry_program_end(group, first); func < end;
	     func++) {
		refresh_counts(group, func);
		fentry_detach(&func->pair);
	}
	first->tracked->links = 0;
}

/*
 * Without its reference count, the only way to learn whether a program has an owner is to let go.
 */
static void detach_for_a_moment(const struct fentry_group *group, struct fentry_func *first)
{
	struct tracked *tracked = first->tracked;
	__u64 began_ns = clock_now_ns();

	fentry_program_detach(group, first);
	tracked->needs_gap = false;
	tracked_look(tracked);
	for (struct fentry_func *func = first, *end = fentry_program_end(group, first);
	     func < end && !tracked->gone; func++) {
		int err = func->error ? 0 : fentry_func_attach(group, func);
		AUTO_FREE char *why = err ? fentry_explain(target_prog(func->target), err) : NULL;

		tracked->active_ns = clock_now_ns();
		func->gaps += !err;
		func->gaps_ns += err ? 0 : tracked->active_ns - began_ns;
		if (err && err != -ENOENT)
			notes_add(&func->notes, NOTE_DETACHED, "it was not probed to the end: %s",
				  why);
	}
}

static void update_tracked(const struct fentry_group *group, struct fentry_func *first)
{
	struct tracked *tracked = first->tracked;

	tracked->links = 0;
	for (struct fentry_func *func = first, *end = fentry_program_end(group, first); func < end;
	     func++) {
		__u64 runs = fentry_run_count(group, func);

		if (runs != func->runs_seen || !tracked->active_ns)
			tracked->active_ns = clock_now_ns();
		func->runs_seen = runs;
		tracked->links += (func->pair.entry.link_fd >= 0) + (func->pair.exit.link_fd >= 0);
	}
}

void fentry_release_dropped(struct fentry *fentry)
{
	if (clock_now_ns() - fentry->checked_ns < CHECK_PERIOD_NS)
		return;
	fentry->checked_ns = clock_now_ns();
	look_for_tracers(fentry);
	if (fentry->checked_ns - fentry->sparse.fetched_ns >= NS_PER_S)
		sparse_states_fetch(&fentry->sparse);
	fentry_for_each(fentry, group, func)
	{
		if (!func->tracked)
			continue;
		if (func->tracked->gone)
			fentry_program_detach(*group, func);
		else if (func->tracked->needs_gap && !func->throttle.level.in_bursts)
			detach_for_a_moment(*group, func);
		update_tracked(*group, func);
	}
}
