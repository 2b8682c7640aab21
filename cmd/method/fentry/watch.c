// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What happens to targets while they are probed: other tracers come, and owners let go. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "method/fentry/state.h"
#include "method/fentry/try.h"
#include "refs.skel.h"

#define CHECK_PERIOD_NS NS_PER_S
/* A program that has been dropped does not run, so only idle ones are looked into. */
#define IDLE_NS (2 * NS_PER_S)
#define IDLE_BEFORE_A_GAP_NS (10 * NS_PER_S)

struct ref_counts {
	struct prog_refs *items; /* by ascending id */
	size_t count;
	size_t room;
};

int fentry_watch_attach(struct fentry_probe *probe, struct fentry_watch *watch)
{
	AUTO_CLOSE int fd = prog_open(target_prog(watch->target));
	struct fentry_place place = {
		.site = watch->site,
		.target_fd = fd,
		.btf_id = target_prog_func(watch->target)->btf_id,
		.guard = watch->shape.guard,
		.funcs = watch->funcs,
	};

	watch->misses_seen = (struct fentry_misses){};
	watch->runs_at_attach = fentry_run_count(probe, watch);
	return fd < 0 ? fd : fentry_attach(&probe->kernel, &place, &watch->pair);
}

/* The kernel counts the runs of the probe's own program exactly while statistics are on. */
static void refresh_counts(const struct fentry_probe *probe, struct fentry_watch *watch)
{
	__u64 runs = fentry_run_count(probe, watch) - watch->runs_at_attach;
	struct bpf_prog_info entry = fentry_hook_info(&watch->pair.entry);
	struct bpf_prog_info exit = fentry_hook_info(&watch->pair.exit);
	bool on = watch->costs && watch->costs->stats_on;

	if (!entry.id || (!exit.id && watch->pair.exit.prog_id))
		return;
	watch->misses.entry += entry.recursion_misses - watch->misses_seen.entry;
	watch->misses.exit += exit.recursion_misses - watch->misses_seen.exit;
	watch->misses_seen =
		(struct fentry_misses){ entry.recursion_misses, exit.recursion_misses };
	if (watch->costs &&
	    (on ? entry.run_cnt + probe->kernel.settings.cpu_limit < runs : entry.run_cnt))
		notes_add(
			&watch->notes, NOTE_DISTURBED,
			"run-time statistics were switched %s after calibration, so costs read too %s",
			on ? "off" : "on", on ? "low" : "high");
}

void fentry_watch_refresh(struct fentry_probe *probe)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_ids_clear) struct prog_ids own = {};

	vec_for(watch, &probe->watches) {
		*vec_push(&own) = watch->pair.entry.prog_id;
		*vec_push(&own) = watch->pair.exit.prog_id;
		refresh_counts(probe, watch);
	}
	prog_ids_sort(&own);
	if (!probe->kernel.settings.value_count)
		return;
	vec_for(link, prog_survey_links(survey)) {
		if (prog_ids_have(&own, link->prog_id))
			continue;
		vec_for(watch, &probe->watches) {
			if (prog_link_traces(link, watch->target,
					     watch->target->kind == TARGET_PROG))
				notes_add(&watch->notes, NOTE_DISTURBED, PROG_TRACED_NOTE);
		}
	}
}

/* Stays empty where the kernel has no BTF of its own. */
static void read_ref_counts(struct fentry_probe *probe, struct ref_counts *counts)
{
	AUTO_CLOSE int fd = -1;
	struct prog_refs records[512];
	ssize_t size;

	if (!probe->refs_tried) {
		probe->refs = refs_bpf__open_and_load();
		if (probe->refs && refs_bpf__attach(probe->refs))
			refs_bpf__destroy(take_ptr(probe->refs));
		probe->refs_tried = true;
	}
	if (probe->refs)
		fd = bpf_iter_create(bpf_link__fd(probe->refs->links.bpfprof__refs));
	while (fd >= 0 && (size = read(fd, records, sizeof(records))) > 0) {
		for (size_t i = 0; i < size / sizeof(*records); i++)
			*vec_push(counts) = records[i];
	}
}

static int compare_refs(const void *id, const void *record)
{
	return COMPARE(*(const __u32 *)id, ((const struct prog_refs *)record)->id);
}

/* Another profiler's links count too, or two would keep a program loaded for each other. */
static __u32 tracer_refs(struct prog_survey *survey, const struct fentry_watch *first,
			 const struct fentry_watch *end)
{
	__u32 all = 0;
	__u32 own = 0;

	vec_for(link, prog_survey_links(survey))
		all += prog_link_traces(link, first->target, true);
	for (const struct fentry_watch *watch = first; watch < end; watch++)
		own += (watch->pair.entry.link_fd >= 0) + (watch->pair.exit.link_fd >= 0);
	return all > own ? all : own;
}

static void detach(struct fentry_probe *probe, struct fentry_watch *first, struct fentry_watch *end)
{
	for (struct fentry_watch *watch = first; watch < end; watch++) {
		refresh_counts(probe, watch);
		fentry_detach(&watch->pair);
	}
}

static void note_unloaded(struct fentry_watch *watch)
{
	notes_add(&watch->notes, NOTE_UNLOADED, "it was unloaded or replaced during the run");
}

/* Without its reference count, the only way to learn whether a program has an owner is to let go.
 */
static void detach_for_a_moment(struct fentry_probe *probe, struct fentry_watch *first,
				struct fentry_watch *end)
{
	__u64 began_ns = clock_now_ns();

	detach(probe, first, end);
	for (struct fentry_watch *watch = first; watch < end; watch++) {
		int err = watch->error ? 0 : fentry_watch_attach(probe, watch);
		AUTO_FREE char *why = err ? fentry_explain(target_prog(watch->target), err) : NULL;

		watch->active_ns = clock_now_ns();
		watch->gaps += !err;
		watch->gaps_ns += err ? 0 : watch->active_ns - began_ns;
		if (err == -ENOENT)
			note_unloaded(watch);
		else if (err)
			notes_add(&watch->notes, NOTE_DETACHED, "it was not probed to the end: %s",
				  why);
	}
}

/* A tracer that attaches between the two counts can make a program look dropped, but only once. */
static void judge(struct fentry_probe *probe, struct fentry_watch *first, struct fentry_watch *end,
		  bool dropped)
{
	if (dropped && first->looked_dropped) {
		for (struct fentry_watch *watch = first; watch < end; watch++)
			note_unloaded(watch);
		detach(probe, first, end);
	}
	first->looked_dropped = dropped;
}

/* How long none of one program's functions has run; 0 if none is attached. */
static __u64 idle_ns(const struct fentry_probe *probe, struct fentry_watch *first,
		     const struct fentry_watch *end)
{
	__u64 latest_ns = 0;

	for (struct fentry_watch *watch = first; watch < end; watch++) {
		__u64 runs = fentry_run_count(probe, watch);

		if (runs != watch->runs_seen || !watch->active_ns)
			watch->active_ns = probe->checked_ns;
		watch->runs_seen = runs;
		if (fentry_is_attached(watch) && watch->active_ns > latest_ns)
			latest_ns = watch->active_ns;
	}
	return latest_ns ? probe->checked_ns - latest_ns : 0;
}

void fentry_watch_release(struct fentry_probe *probe)
{
	struct fentry_watch *last = probe->watches.items + probe->watches.count;
	AUTO(prog_survey_freep) struct prog_survey *survey = NULL;
	struct ref_counts counts = {};

	if (clock_now_ns() - probe->checked_ns < CHECK_PERIOD_NS)
		return;
	probe->checked_ns = clock_now_ns();
	/* The functions of one program are neighbours. */
	for (struct fentry_watch *first = probe->watches.items, *end; first < last; first = end) {
		const struct prog_refs *refs;
		__u64 idle;

		for (end = first; end < last && end->target->id == first->target->id;)
			end++;
		idle = idle_ns(probe, first, end);
		if (idle < IDLE_NS)
			continue;
		if (!survey) {
			read_ref_counts(probe, &counts);
			survey = prog_survey_new();
		}
		refs = counts.count ? bsearch(&first->target->id, counts.items, counts.count,
					      sizeof(*refs), compare_refs)
				    : NULL;
		if (!refs && idle >= IDLE_BEFORE_A_GAP_NS)
			detach_for_a_moment(probe, first, end);
		else if (refs)
			judge(probe, first, end, refs->refs <= tracer_refs(survey, first, end));
	}
	vec_free(&counts);
}

void fentry_watch_last_look(struct fentry_probe *probe)
{
	vec_for(watch, &probe->watches)
		fentry_detach(&watch->pair);
	vec_for(watch, &probe->watches) {
		AUTO_CLOSE int fd = prog_open(target_prog(watch->target));

		if (fd == -ENOENT && !watch->error)
			note_unloaded(watch);
	}
}

void fentry_watch_clear(struct fentry_probe *probe)
{
	vec_for(watch, &probe->watches) {
		fentry_detach(&watch->pair);
		notes_clear(&watch->notes);
		free(watch->error);
	}
	vec_free(&probe->watches);
	refs_bpf__destroy(probe->refs);
}
