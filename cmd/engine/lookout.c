// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/lookout.h"

#include <math.h>
#include <net/if.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "host/caps.h"
#include "target/attachment/locate.h"

#define LONGEST_PERIOD_NS (3 * NS_PER_S)
#define DUTY 500
/* The part of a budget that looking may take. */
#define SHARE_OF_BUDGET 0.1
/*
 * Samples a second of the slow path of system calls. They are prime, to keep out of step with
 * timers. `serve` never ends, and its counters are read over minutes.
 */
#define SAMPLE_RATE 499
#define SERVE_SAMPLE_RATE 19

void lookout_init(struct engine *engine)
{
	double budget = engine->args->budget ?: 1;
	unsigned int duty = (unsigned int)fmax(DUTY, 1 / (SHARE_OF_BUDGET * budget));

	engine->lookout.pace = (struct pace){ .longest_ns = LONGEST_PERIOD_NS, .duty = duty };
	engine->lookout.cgroups_pace = (struct pace){ .longest_ns = NS_PER_S / 4, .duty = duty };
}

static bool shows_hooks(const struct engine *engine)
{
	enum command_id command = engine->args->command;

	return (command == CMD_PROG_PROFILE || command == CMD_TOP || command == CMD_SERVE) &&
	       !metric_set_counts_only(&engine->config.metrics);
}

static bool is_on_interface(const struct attachment *attachment)
{
	return attachment->kind <= AT_NETKIT && attachment->index;
}

static bool is_selected(const struct args *args, const struct attachment *attachment)
{
	bool any = false;

	vec_for(selector, &args->progs) {
		if (selector->kind != SELECT_DEV)
			continue;
		if (!attachment->object && if_nametoindex(selector->text) == attachment->index)
			return true;
		any = true;
	}
	return !any;
}

static void add_notes(const struct args *args, struct target *target)
{
	vec_for(attachment, &target->attach_info->attachments) {
		if (target->late)
			log_debug("%s is attached: %s", target->name,
				  attachment_kind_name(attachment->kind));
		if (attachment->kind == AT_PROG_ARRAY && target->kind == TARGET_PROG)
			notes_add(&target->notes, NOTE_TAIL_CALL_TARGET, PROG_IN_ARRAY_NOTE);
		if (is_on_interface(attachment) &&
		    !notes_have(&target->notes, NOTE_SHARED_PROGRAM) &&
		    !is_selected(args, attachment))
			notes_add(
				&target->notes, NOTE_SHARED_PROGRAM,
				"it is on other interfaces too, such as %s, and their runs are in these figures; by_dev tells them apart",
				attachment->where);
	}
}

/* The list borrows the targets. */
static struct targets programs_of(const struct engine *engine)
{
	struct targets programs = {};

	for (size_t i = 0; engine->args->progs.count && i < engine->targets.count; i++)
		*vec_push(&programs) = engine->targets.items[i];
	vec_for(followed, &engine->arrivals.progs) {
		if (followed->presence == PRESENT)
			*vec_push(&programs) = followed->targets.items[0];
	}
	return programs;
}

static bool look(struct engine *engine)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = NULL;
	struct targets programs;
	/*
	 * A result is about the whole run. Nor is an attachment gone because it can't be seen now.
	 */
	bool accumulate = !engine->arrivals.begun || !caps_have(NEED_SYS_PTRACE | NEED_NET_ADMIN);

	if (!pace_begin(&engine->lookout.pace))
		return false;
	scan = prog_scan_new();
	programs = programs_of(engine);
	progs_locate(scan, programs.items, programs.count, accumulate);
	vec_for(target, &programs)
		add_notes(engine->args, *target);
	vec_free(&programs);
	pace_end(&engine->lookout.pace);
	return true;
}

void lookout_locate(struct engine *engine)
{
	engine->lookout.watches |= engine->methods.started_ns || engine->arrivals.begun;
	pace_hurry(&engine->lookout.pace);
	look(engine);
}

static void open_hooks(struct engine *engine)
{
	unsigned int rate = engine->args->command == CMD_SERVE ? SERVE_SAMPLE_RATE : SAMPLE_RATE;

	hooks_open(&engine->lookout.hooks, &engine->config.metrics,
		   engine->args->budget ? 0 : rate);
}

void lookout_charge_syscalls(struct engine *engine)
{
	const struct method_set *methods = &engine->methods;
	struct targets programs;

	if (!engine->lookout.hooks.slow_path.rings || !methods->started_ns)
		return;
	programs = programs_of(engine);
	hooks_charge_syscalls(&engine->lookout.hooks, &programs, methods->stopped_ns);
	vec_free(&programs);
}

void lookout_price(struct engine *engine)
{
	struct targets programs = programs_of(engine);

	if (shows_hooks(engine) && engine->config.follows)
		open_hooks(engine);
	vec_for(target, &programs) {
		if (!shows_hooks(engine) || !hooks_apply_to(*target))
			continue;
		open_hooks(engine);
		hooks_calibrate(&engine->lookout.hooks, *target);
	}
	vec_free(&programs);
	lookout_charge_syscalls(engine);
}

/*
 * The others then have its share of the slow path. No look is made without such a cause, since the
 * files that one opens are runs of an agent that traces system calls.
 */
static bool syscall_tracer_has_gone(const struct engine *engine)
{
	vec_for(tracked, &engine->tracker.progs) {
		const struct target *target = (*tracked)->target;

		if ((*tracked)->gone && target && target->attach_info &&
		    target->attach_info->syscall_sharers.owners)
			return true;
	}
	return false;
}

void lookout_service(struct engine *engine, bool reading)
{
	struct lookout *self = &engine->lookout;
	bool is_stale = self->hooks.slow_path.is_enabled && syscall_tracer_has_gone(engine);

	lookout_charge_syscalls(engine);
	if (is_stale)
		pace_hurry(&self->pace);
	if ((reading || self->watches || is_stale) && look(engine))
		lookout_price(engine);
	if (reading && engine->methods.stopped_ns)
		pace_hurry(&self->cgroups_pace);
	if (engine->config.by[BY_CGROUP] && pace_begin(&self->cgroups_pace)) {
		cgroups_update(&self->cgroups);
		pace_end(&self->cgroups_pace);
	}
}

/* Each network namespace numbers its interfaces for itself. */
static char *name_interface(struct series *series, __s64 ifindex)
{
	const struct attachment *found = NULL;
	const char *netns;
	char name[IF_NAMESIZE];

	vec_for(attachment, &series->target->attach_info->attachments) {
		if (!is_on_interface(attachment) || attachment->index != (__u64)ifindex)
			continue;
		if (found && found->object != attachment->object) {
			notes_add(
				&series->notes, NOTE_PARTIAL_BREAKDOWN,
				"interfaces of several network namespaces have one index, and by_dev adds those up, without a name");
			return NULL;
		}
		found = attachment;
	}
	if (!found)
		return xstrdup(if_indextoname(ifindex, name));
	netns = strchr(found->where, ' ');
	return xasprintf("%.*s%s", (int)strcspn(found->where, ": "), found->where, netns ?: "");
}

static void name_slices(const struct lookout *self, struct series *series)
{
	vec_for(slice, &series->by[BY_CGROUP]) {
		free(slice->name);
		slice->name = xstrdup(cgroups_path(&self->cgroups, slice->key));
	}
	if (series->by[BY_CGROUP].count && !self->cgroups.mount)
		notes_add(
			&series->notes, NOTE_PARTIAL_BREAKDOWN,
			"by_cgroup goes by the cgroup2 hierarchy, and has no names until that is mounted");
	vec_for(slice, &series->by[BY_DEV]) {
		free(slice->name);
		slice->name = slice->key == SLICE_OTHER ? NULL : name_interface(series, slice->key);
	}
}

void lookout_complete(struct engine *engine, struct snapshot *snapshot)
{
	vec_for(series, &snapshot->series) {
		name_slices(&engine->lookout, series);
		if (series->target->kind == TARGET_PROG && shows_hooks(engine) &&
		    (engine->args->progs.count || engine->arrivals.begun))
			hooks_add_to_series(&engine->lookout.hooks, series);
	}
}

void lookout_clear(struct lookout *lookout)
{
	hooks_clear(&lookout->hooks);
	cgroups_clear(&lookout->cgroups);
}
