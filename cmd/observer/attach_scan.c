// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/attach_scan.h"

#include <math.h>
#include <net/if.h>

#include "base/clock.h"
#include "base/backoff.h"
#include "host/caps.h"
#include "host/cgroups.h"
#include "method/hook/hooks.h"
#include "target/attachment/locate.h"

#define MAX_PERIOD_NS (3 * NS_PER_S)
#define DUTY 500
/* The part of a budget that scanning may take. */
#define SHARE_OF_BUDGET 0.1
/*
 * Samples a second of the slow path of system calls. They are prime, to keep out of step with
 * timers. `serve` never ends, and its counters are read over minutes.
 */
#define SAMPLE_RATE 499
#define SERVE_SAMPLE_RATE 19

struct attach_scan {
	struct observer observer;
	struct backoff backoff;
	bool watches; /* programs come during the run, so it scans between snapshots too */
	struct hooks hooks;
	struct cgroups cgroups; /* for by_cgroup; those that have gone keep their names */
	struct backoff cgroups_backoff;
};

/* Whether the command shows the present, and not a whole run. */
static bool is_live(const struct engine *engine)
{
	return engine->args->command == CMD_TOP || engine->args->command == CMD_SERVE;
}

static bool shows_hooks(const struct engine *engine)
{
	return (engine->args->command == CMD_PROG_PROFILE || is_live(engine)) &&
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
		if (attachment->kind == AT_PROG_ARRAY && target->kind->is_program)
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

static bool has_programs(const struct engine *engine)
{
	return engine->targets.count && engine->targets.items[0]->kind->code == CODE_BPF;
}

static bool scan_if_due(struct attach_scan *self)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = NULL;
	struct engine *engine = self->observer.engine;
	/* A result is about the whole run. Nor is an attachment gone because it can't be seen now.
	 */
	bool accumulate = !is_live(engine) || !caps_have(NEED_SYS_PTRACE | NEED_NET_ADMIN);

	if (!has_programs(engine) || !backoff_begin(&self->backoff))
		return false;
	scan = prog_scan_new();
	progs_locate(scan, engine->targets.items, engine->targets.count, accumulate);
	vec_for(target, &engine->targets)
		add_notes(engine->args, *target);
	backoff_end(&self->backoff);
	return true;
}

static void open_hooks(struct attach_scan *self)
{
	struct engine *engine = self->observer.engine;
	unsigned int rate = engine->args->command == CMD_SERVE ? SERVE_SAMPLE_RATE : SAMPLE_RATE;

	hooks_open(&self->hooks, &engine->config.metrics, engine->args->budget ? 0 : rate);
}

/* Bills the samples of the slow path of system calls. The first call in a run starts them. */
static void charge_syscalls(struct attach_scan *self)
{
	struct engine *engine = self->observer.engine;

	if (self->hooks.slow_path.rings && engine->methods.started_ns)
		hooks_charge_syscalls(&self->hooks, &engine->targets, engine->methods.stopped_ns);
}

/* Calibrates the hooks that are new. */
static int calibrate_hooks(struct observer *observer)
{
	struct attach_scan *self = (struct attach_scan *)observer;
	struct engine *engine = observer->engine;

	if (!shows_hooks(engine))
		return 0;
	if (engine->config.follows)
		open_hooks(self);
	vec_for(target, &engine->targets) {
		if (!hooks_apply_to(*target))
			continue;
		open_hooks(self);
		hooks_calibrate(&self->hooks, *target);
	}
	charge_syscalls(self);
	return 0;
}

/*
 * Hooks are best calibrated before statistics are on. That takes a while, so during the run it
 * waits until the new programs have their probes.
 */
static int attach_scan_targets_added(struct observer *observer)
{
	struct attach_scan *self = (struct attach_scan *)observer;
	struct engine *engine = observer->engine;

	self->watches |= engine->methods.started_ns || is_live(engine);
	backoff_hurry(&self->backoff);
	scan_if_due(self);
	return engine->methods.started_ns ? 0 : calibrate_hooks(observer);
}

/*
 * The others then have its share of the slow path. No scan is made without such a cause, since the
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

/* Also at the start, since a cgroup may be gone by the first wake-up. */
static int update_cgroups(struct observer *observer)
{
	struct attach_scan *self = (struct attach_scan *)observer;

	if (observer->engine->config.by[BY_CGROUP] && backoff_begin(&self->cgroups_backoff)) {
		cgroups_update(&self->cgroups);
		backoff_end(&self->cgroups_backoff);
	}
	return 0;
}

static void update(struct attach_scan *self, bool reading)
{
	struct engine *engine = self->observer.engine;
	bool is_stale = self->hooks.slow_path.is_enabled && syscall_tracer_has_gone(engine);

	charge_syscalls(self);
	if (is_stale)
		backoff_hurry(&self->backoff);
	if ((reading || self->watches || is_stale) && scan_if_due(self))
		calibrate_hooks(&self->observer);
	if (reading && engine->methods.stopped_ns)
		backoff_hurry(&self->cgroups_backoff);
	update_cgroups(&self->observer);
}

static int attach_scan_service(struct observer *observer)
{
	update((struct attach_scan *)observer, false);
	return 0;
}

static int attach_scan_read(struct observer *observer,
			    struct snapshot *snapshot __attribute__((unused)))
{
	update((struct attach_scan *)observer, true);
	return 0;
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

static void name_slices(const struct attach_scan *self, struct series *series)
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

static int attach_scan_complete(struct observer *observer, struct snapshot *snapshot)
{
	struct attach_scan *self = (struct attach_scan *)observer;

	vec_for(series, &snapshot->series) {
		name_slices(self, series);
		if (series->target->kind->is_program && shows_hooks(observer->engine))
			hooks_add_to_series(&self->hooks, series);
	}
	return 0;
}

static void attach_scan_clear(struct observer *observer)
{
	struct attach_scan *self = (struct attach_scan *)observer;

	hooks_clear(&self->hooks);
	cgroups_clear(&self->cgroups);
}

void attach_scan_open(struct engine *engine)
{
	static const struct observer_ops ops = {
		.size = sizeof(struct attach_scan),
		.targets_added = attach_scan_targets_added,
		.start = update_cgroups,
		.started = calibrate_hooks,
		.service = attach_scan_service,
		.read = attach_scan_read,
		.complete = attach_scan_complete,
		.clear = attach_scan_clear,
	};
	struct attach_scan *self = engine_observe(engine, &ops);
	double budget = engine->args->budget ?: 1;
	unsigned int duty = (unsigned int)fmax(DUTY, 1 / (SHARE_OF_BUDGET * budget));

	self->backoff = (struct backoff){ .max_ns = MAX_PERIOD_NS, .duty = duty };
	self->cgroups_backoff = (struct backoff){ .max_ns = NS_PER_S / 4, .duty = duty };
}
