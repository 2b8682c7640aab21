// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/uprobe.h"

#include <errno.h>

#include "base/clock.h"
#include "base/waits.h"
#include "host/caps.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/budget.h"
#include "method/uprobe/code_check.h"
#include "target/func/overlay.h"
#include "uprobe.skel.h"

/* Of one CPU, without a budget: for following the machine's speed, and for finding breakpoints. */
#define UPKEEP_SHARE 0.002

static bool uprobe_needs_exits(const struct method_config *config)
{
	return method_config_needs_ends(config) && config->exit_mode == EXIT_MODE_SAFE;
}

/* Bursts count the hits of one entry, and link one file at a time. */
static void choose_span_pairing(const struct uprobes *uprobes, struct probed_func *func)
{
	const struct func_plan *plan = func->plan;

	func->pairing = uprobes->measuring || plan->loops ? PAIR_SITES : PAIR_NONE;
	vec_for(point, &plan->points) {
		if (uprobes->config->budget && (point->binary != plan->binary ||
						(!point->is_end && point->offset != plan->entry)))
			probed_func_leave_out(
				func,
				xstrdup("'budget' needs a span to begin in one place, and end in the same file; leave it out"));
	}
}

static void choose_pairing(const struct uprobes *uprobes, struct probed_func *func)
{
	const struct func_plan *plan = func->plan;

	if (func->target->error)
		return;
	if (plan->no_uprobe) {
		probed_func_leave_out(func, xstrdup(plan->no_uprobe));
		return;
	}
	/* Only its exits tell a loop's hits from calls, and each would stack a return probe. */
	if (plan->loops || uprobe_needs_exits(uprobes->config)) {
		func->pairing = plan->count_only ? PAIR_NONE : PAIR_SITES;
		if (plan->count_only)
			probed_func_count_only(func, xstrdup(plan->count_only));
		return;
	}
	func->pairing = uprobes->measuring ? PAIR_RETURN : PAIR_NONE;
	if (uprobes->measuring &&
	    (plan->not_called || uprobes_needs_return_address(func->target->symbol)))
		probed_func_count_only(
			func,
			xstrdup("the kernel's return probe would break it; 'exit safe' does not"));
}

static void add_funcs(struct uprobes *uprobes, const struct targets *targets)
{
	uprobes->target_count = targets->count;
	uprobes->funcs = xcalloc(targets->count + CALIBRATION_FUNCS, sizeof(*uprobes->funcs));
	for (size_t i = 0; i < targets->count; i++) {
		struct probed_func *func = &uprobes->funcs[i];

		func->target = targets->items[i];
		func->plan = func_plan(func->target);
		func->wants_count_point = uprobes->config->budget;
		(func->plan->points.count ? choose_span_pairing : choose_pairing)(uprobes, func);
	}
}

static int choose_kind(struct uprobes *uprobes)
{
	int err = caps_require(NEED_BPF | NEED_PERFMON, "probing user functions");
	const char *refusal;

	if (err || !uprobe_try_multi())
		return err;
	refusal = uprobe_kernel_refusal();
	if (refusal)
		return log_err(-EOPNOTSUPP, "%s", refusal);
	uprobes->kind = UPROBE_CLASSIC;
	log_debug("this kernel has no usable uprobe_multi, so classic probes are used");
	err = uprobe_try_classic();
	if (err == -EACCES || err == -EPERM)
		return caps_require(NEED_SYS_ADMIN,
				    "probing user functions before " UPROBE_MULTI_SINCE)
			       ?: log_err(err,
					  "the kernel refuses uprobes even with these privileges; allow bpf() and perf_event_open() in seccomp or the LSM, and run outside any user namespace");
	if (err)
		return log_err(
			err,
			"this kernel offers no uprobes to BPF (%s); it needs CONFIG_UPROBE_EVENTS, and /sys mounted",
			strerror(-err));
	return 0;
}

static int lay_out(struct uprobes *uprobes)
{
	size_t count = uprobes->target_count;
	int err;

	layout_add(&uprobes->layout, uprobes->funcs, 0, count, &uprobes->ranges);
	log_debug("probing %zu instructions", uprobes->layout.points.count);
	uprobes_choose_emulated_rets(uprobes);
	uprobes->is_first_attach = true;
	err = uprobes_plan_calibration_funcs(uprobes);
	if (!err)
		layout_add(&uprobes->layout, uprobes->funcs, count, count + CALIBRATION_FUNCS,
			   &uprobes->calibration_ranges);
	return err;
}

static int group_links(struct uprobes *uprobes)
{
	if (uprobes->config->budget)
		return budget_open(uprobes);
	vec_for(range, &uprobes->ranges)
		*vec_push(&uprobes->link_groups) = *range;
	return 0;
}

static int set_up(struct uprobes *uprobes)
{
	static const struct {
		const char *name;
		int (*run)(struct uprobes *uprobes);
	} steps[] = {
		{ "comparing memory with the files", code_check_open },
		{ "trying the instructions", uprobes_preflight },
		{ "laying out the probes", lay_out },
		{ "loading", uprobes_load },
		{ "calibrating", uprobes_calibrate },
		{ "grouping the probes", group_links },
		{ "attaching", scope_open },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		__u64 start_ns = clock_now_ns();
		int err = steps[i].run(uprobes);

		if (err)
			return err;
		log_debug("%s took %.1f ms", steps[i].name,
			  (double)(clock_now_ns() - start_ns) / NS_PER_MS);
	}
	return 0;
}

static int read_all(const struct uprobes *uprobes, struct snapshot *snapshot)
{
	size_t first = snapshot->series.count;
	struct indices funcs = {};
	int err;

	for (size_t i = 0; i < uprobes->target_count; i++)
		*vec_push(&funcs) = i;
	err = uprobes_add_series(uprobes, &funcs, snapshot);
	for (size_t i = 0; !err && i < funcs.count; i++)
		uprobes_judge_series(uprobes, i, snapshot, first + i);
	vec_free(&funcs);
	return err;
}

static int uprobe_read(struct method *method, struct snapshot *snapshot)
{
	struct uprobes *uprobes = (struct uprobes *)method;
	int err;

	scope_add_notes(uprobes->scope, &snapshot->notes);
	code_check_add_notes(uprobes->code_check, &snapshot->notes);
	err = scope_check_keeper(uprobes->scope);
	if (err)
		return err;
	err = uprobes->budget ? budget_read(uprobes->budget, snapshot)
			      : read_all(uprobes, snapshot);
	uprobes_note_other_links(uprobes, &snapshot->notes);
	uprobes_note_slowdown(uprobes, snapshot);
	return err;
}

static int uprobe_start(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	uprobes_update_other_links(uprobes);
	if (!uprobes->config->child)
		code_check_service(uprobes->code_check, UPKEEP_SHARE);
	scope_start(uprobes->scope);
	uprobes->slowdown.last.taken_ns = clock_now_ns();
	if (uprobes->budget)
		budget_start(uprobes->budget);
	uprobes->skel->bss->counting = true;
	return 0;
}

static double upkeep_share(const struct uprobes *uprobes)
{
	return uprobes->budget ? budget_upkeep_share(uprobes->budget) : UPKEEP_SHARE;
}

static int uprobe_service(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	/* Whatever else is due would only make a burst longer. */
	if (uprobes->budget && budget_service(uprobes->budget))
		return scope_service(uprobes->scope);
	uprobes_recalibrate(uprobes, upkeep_share(uprobes));
	uprobes_take_turns(uprobes);
	code_check_service(uprobes->code_check, upkeep_share(uprobes));
	uprobes_check_slowdown(uprobes);
	uprobes_update_other_links(uprobes);
	return scope_service(uprobes->scope);
}

static void uprobe_stop(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	if (uprobes->budget)
		budget_stop(uprobes->budget);
	uprobes->skel->bss->counting = false;
	if (!uprobes->stopped)
		code_check_run(uprobes->code_check);
	uprobes->stopped = true;
	scope_stop(uprobes->scope);
	closer_take(uprobes->closer, &uprobes->calibration_links);
}

static void uprobe_clear(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	closer_take(uprobes->closer, &uprobes->calibration_links);
	if (uprobes->scope)
		scope_free(uprobes->scope);
	closer_take(uprobes->closer, &uprobes->trial_links);
	if (uprobes->budget)
		budget_free(uprobes->budget);
	if (uprobes->code_check)
		code_check_free(uprobes->code_check);
	uprobes_clear_calibrator(uprobes);
	uprobes_unload(uprobes);
	metric_plan_clear(&uprobes->plan);
	store_clear(&uprobes->store);
	closer_free(uprobes->closer);
	for (size_t i = 0; i < uprobes->target_count; i++) {
		free(uprobes->funcs[i].error);
		free(uprobes->funcs[i].count_only);
	}
	for (size_t i = 0; i < CALIBRATION_FUNCS; i++) {
		if (uprobes->calibration_plans[i].binary)
			binary_release(uprobes->calibration_plans[i].binary);
		vec_free(&uprobes->calibration_plans[i].sites);
	}
	free(uprobes->funcs);
	layout_clear(&uprobes->layout);
	vec_free(&uprobes->ranges);
	vec_free(&uprobes->link_groups);
	vec_free(&uprobes->calibration_ranges);
	vec_free(&uprobes->targets);
	fd_close(&method->fd);
}

static int uprobe_open(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	uprobes->config = method->config;
	uprobes->measuring = method_config_needs_ends(method->config);
	uprobes->closer = closer_new();
	method->fd = waits_open();
	if (method->fd < 0)
		return log_err(-errno, "cannot wait for the probes: %m");
	return 0;
}

static void uprobe_add_target(struct method *method, struct target *target)
{
	*vec_push(&((struct uprobes *)method)->targets) = target;
}

static int uprobe_attach_all(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	add_funcs(uprobes, &uprobes->targets);
	return uprobes_check_harm(uprobes) ?: choose_kind(uprobes) ?: set_up(uprobes);
}

static __u64 uprobe_change_stamp(struct method *method)
{
	return scope_change_stamp(((struct uprobes *)method)->scope);
}

static bool uprobe_is_probed(struct method *method, const struct target *target)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	/* The copy has the inode number of the lower file, and none of its probes. */
	vec_for(range, &uprobes->ranges) {
		if (target && overlay_has_copied_up(range->binary))
			return false;
	}
	return scope_probes_file(uprobes->scope, target ? func_plan(target)->binary : NULL);
}

static void uprobe_drop(struct method *method, const struct target *target)
{
	scope_drop_file(((struct uprobes *)method)->scope, func_plan(target)->binary);
}

static void uprobe_drop_own(struct method *method)
{
	struct uprobes *uprobes = (struct uprobes *)method;

	closer_take(uprobes->closer, &uprobes->calibration_links);
	closer_wait(uprobes->closer);
}

static const struct method_file_ops file_ops = {
	.change_stamp = uprobe_change_stamp,
	.is_probed = uprobe_is_probed,
	.drop = uprobe_drop,
	.drop_own = uprobe_drop_own,
};

const struct method_ops uprobe_method = {
	.name = "uprobe",
	.code = CODE_USER,
	.abilities = ABILITY_SINGLE_RUNS | ABILITY_ANY_METRIC | ABILITY_BUDGET,
	.size = sizeof(struct uprobes),
	.needs_exits = uprobe_needs_exits,
	.files = &file_ops,
	.open = uprobe_open,
	.add_target = uprobe_add_target,
	.attach = uprobe_attach_all,
	.start = uprobe_start,
	.service = uprobe_service,
	.stop = uprobe_stop,
	.read = uprobe_read,
	.clear = uprobe_clear,
};
