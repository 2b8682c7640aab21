// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/hook/hooks.h"

#include <limits.h>
#include <math.h>

#include "target/prog/prog.h"

/* Nothing tells which of a program's places a run came from, so their costs must be this close. */
#define MAX_RATIO_WIDTH 2

bool hooks_apply_to(const struct target *target)
{
	enum bpf_prog_type type = target_prog(target)->type;

	return type == BPF_PROG_TYPE_KPROBE || type == BPF_PROG_TYPE_TRACEPOINT ||
	       type == BPF_PROG_TYPE_RAW_TRACEPOINT || type == BPF_PROG_TYPE_TRACING ||
	       type == BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE;
}

void hooks_open(struct hooks *hooks, const struct metric_set *metrics, unsigned int sample_rate)
{
	if (hooks->metrics.count)
		return;
	hooks->metrics = *metrics;
	hooks->sample_rate = sample_rate;
	metric_set_ensure(&hooks->metrics, "time");
	hooks->before = empty_run_measure(&hooks->metrics);
}

/* The runs that come this way are those of another program, and so is the hook. */
static bool is_inside_program(const struct attachment *attachment)
{
	return attachment->kind == AT_PROG_ARRAY || attachment->kind == AT_FREPLACE;
}

/* The slow path is sampled by a clock. */
static bool has_slow_path(const struct hooks *hooks, const struct metric *metric)
{
	return hooks->slow_path.rings &&
	       (metric->source == METRIC_TIME || metric->source == METRIC_CPU_TIME);
}

static struct hook_class class_of(const struct attachment *attachment)
{
	struct hook_class class = { attachment_entry_kind(attachment->kind), HOOK_PLAIN,
				    attachment->insn, attachment->sharers.on_return != 0 };

	if (attachment->multi || attachment->in_program)
		class.variant = attachment->multi ? HOOK_MULTI : HOOK_IN_PROGRAM;
	else if (attachment_is_tracepoint(attachment, "sys_enter_*"))
		class.variant = HOOK_SYSCALL_ENTRY;
	else if (attachment_is_tracepoint(attachment, "sys_exit_*"))
		class.variant = HOOK_SYSCALL_EXIT;
	return class;
}

static const char *why_not_calibrated(const struct attachment *attachment)
{
	enum attachment_kind kind = attachment_entry_kind(attachment->kind);

	if (kind < AT_TRACEPOINT || kind > AT_FENTRY)
		return "only tracepoints, kprobes, uprobes and fentry are calibrated";
	if (!attachment->where)
		return "the kernel does not tell where it is";
	if (attachment->unusual)
		return "it is a session, or lies inside a kernel function";
	if (kind == AT_UPROBE && !attachment->insn)
		return "the probed instruction cannot be read, or is a long nop";
	return NULL;
}

static const struct hook_price *find_price(const struct hooks *hooks, struct hook_class class)
{
	vec_for(price, &hooks->prices) {
		if (price->class.kind == class.kind && price->class.insn == class.insn &&
		    price->class.variant == class.variant &&
		    price->class.has_returns == class.has_returns)
			return price;
	}
	return NULL;
}

/*
 * The event of one system call hangs on a tracepoint that all of them pass. That is on for as long
 * as the agent is, so no calibration target can show its cost. Where no samples of the slow path
 * show it, it is taken to be that of a raw tracepoint.
 */
static void add_common_tracepoint(const struct hooks *hooks, const struct hook_price *raw,
				  struct hook_price *price)
{
	for (size_t i = 0; i < hooks->metrics.count; i++) {
		if (has_slow_path(hooks, &hooks->metrics.items[i]))
			continue;
		price->parts[HOOK_FIRST][i].done &= raw->parts[HOOK_FIRST][i].done;
		price->parts[HOOK_FIRST][i].per_run += raw->parts[HOOK_FIRST][i].per_run;
		price->parts[HOOK_FIRST][i].spread += raw->parts[HOOK_FIRST][i].spread;
	}
	price->why_not = price->why_not ?: xstrdup(raw->why_not);
}

static struct hook_price *add_price(struct hooks *hooks, struct hook_class class)
{
	struct hook_price *price = vec_push(&hooks->prices);

	price->class = class;
	hook_calibrate(&hooks->metrics, &hooks->before, price);
	return price;
}

void hooks_calibrate(struct hooks *hooks, const struct target *target)
{
	const struct hook_class raw = { .kind = AT_RAW_TRACEPOINT };

	vec_for(attachment, &target->attach_info->attachments) {
		struct hook_class class = class_of(attachment);
		bool of_syscall =
			class.variant == HOOK_SYSCALL_ENTRY || class.variant == HOOK_SYSCALL_EXIT;
		struct hook_price *price;

		if (attachment_traces_syscalls(attachment) && hooks->sample_rate)
			slow_path_open(&hooks->slow_path, hooks->sample_rate);
		if (why_not_calibrated(attachment) || find_price(hooks, class))
			continue;
		if (of_syscall && !find_price(hooks, raw))
			add_price(hooks, raw);
		price = add_price(hooks, class);
		if (of_syscall)
			add_common_tracepoint(hooks, find_price(hooks, raw), price);
	}
}

void hooks_charge_syscalls(struct hooks *hooks, const struct targets *programs, __u64 stopped_ns)
{
	struct path_time time = slow_path_take(&hooks->slow_path, stopped_ns ?: ULLONG_MAX);
	bool is_caused = false;

	vec_for(target, programs) {
		struct syscall_cost *cost = &(*target)->syscall_cost;
		const struct syscall_sharers *sharers = &(*target)->attach_info->syscall_sharers;

		if (!(*target)->kind->is_program || !sharers->owners)
			continue;
		cost->shared_ns += time.whole_ns / sharers->owners / sharers->own_programs;
		cost->alone_ns += (time.whole_ns - (sharers->owners > 1 ? time.crowded_ns : 0)) /
				  sharers->own_programs;
		is_caused = true;
	}
	slow_path_enable(&hooks->slow_path, is_caused && !stopped_ns);
}

/*
 * Each program pays for what one more program adds. What the hook costs beyond that is divided
 * among all that are on it, and what its return costs among those that are on the return.
 */
static struct calibration share_of(const struct hook_price *price, size_t metric,
				   enum attachment_kind kind, struct sharers sharers)
{
	const struct calibration *first = &price->parts[HOOK_FIRST][metric];
	const struct calibration *back = &price->parts[HOOK_RETURN][metric];
	double further = fmin(price->parts[HOOK_FURTHER][metric].per_run, first->per_run);
	struct calibration share = { .done = first->done &&
					     price->parts[HOOK_FURTHER][metric].done };

	further = fmax(price->class.has_returns ? fmin(further, back->per_run) : further, 0);
	share.per_run = further + fmax(first->per_run - further, 0) / sharers.programs;
	share.spread = first->spread / sharers.programs;
	if (kind == price->class.kind)
		return share;
	share.done &= back->done;
	share.per_run += fmax(back->per_run - further, 0) / sharers.on_return;
	share.spread += back->spread / sharers.on_return;
	return share;
}

static const char *why_unpriced(const struct hooks *hooks, const struct attachment *attachment)
{
	const struct hook_price *price = find_price(hooks, class_of(attachment));

	return why_not_calibrated(attachment)
		       ?: price ? price->why_not
				: "it has just been attached";
}

/* The mean over the program's places. Returns why there is none, or NULL. */
static const char *add_to_reading(const struct hooks *hooks, const struct attachments *attachments,
				  struct reading *reading)
{
	int metric = metric_set_find(&hooks->metrics, reading->metric->name);
	struct calibration sum = { .done = true };
	double least = INFINITY, most = 0, count = 0, alone = 0;

	vec_for(attachment, attachments) {
		const struct hook_price *price = find_price(hooks, class_of(attachment));
		struct calibration share;

		if (is_inside_program(attachment))
			continue;
		share = share_of(price, metric, attachment->kind, attachment->sharers);
		alone += share_of(price, metric, attachment->kind, attachment->own_sharers).per_run;
		sum.done &= share.done;
		sum.per_run += share.per_run;
		sum.spread = fmax(sum.spread, share.spread);
		least = fmin(least, share.per_run);
		most = fmax(most, share.per_run);
		count++;
	}
	if (!sum.done)
		return "a counter was not free for calibrating it";
	if (most > MAX_RATIO_WIDTH * least + sum.spread)
		return "its places differ too much in cost, and nothing tells how often each was hit";
	reading->hook =
		(struct calibration){ true, sum.per_run / count, sum.spread + most - least };
	reading->hook_alone = alone / count;
	return NULL;
}

/* Why a program may have a hook although none was found; NULL if it has none. */
static const char *why_unseen(const struct series *series)
{
	const struct attach_info *attach_info = series->target->attach_info;

	if (attach_info->hidden || !attach_info->located)
		return "bpfprof cannot see where it is attached; 'serve' needs 'group owner' for that, and all need CAP_SYS_PTRACE";
	if (series->target->late && series->run_cnt && !attach_info->attachments.count)
		return "it ran, but was never seen attached; it was test-run, or attached too briefly";
	return NULL;
}

static void add_slow_path(const struct hooks *hooks, struct series *series)
{
	const char *why = hooks->sample_rate ? hooks->slow_path.why_not ?: "only time is sampled"
					     : "no samples are taken under a budget";
	bool in_any = false, in_all = true;

	vec_for(reading, &series->readings) {
		reading->has_syscall_cost = has_slow_path(hooks, reading->metric);
		reading->syscall_cost = series->target->syscall_cost;
		in_any |= reading->has_syscall_cost;
		in_all &= reading->has_syscall_cost || reading->metric->source == METRIC_RUNS;
	}
	if (in_any)
		notes_add(
			&series->notes, NOTE_SLOWS_SYSCALLS,
			"its tracepoint slows every system call of every process; its part of that is sampled, and added to its hook%s",
			in_all ? "" : " in time only");
	else
		notes_add(
			&series->notes, NOTE_SLOWS_SYSCALLS,
			"its tracepoint slows every system call of every process, and that part of its cost is missing: %s",
			why);
}

void hooks_add_to_series(const struct hooks *hooks, struct series *series)
{
	const struct attach_info *attach_info = series->target->attach_info;
	const char *why = NULL;
	bool slows_syscalls = false;
	bool is_priced;

	vec_for(attachment, &attach_info->attachments) {
		if (is_inside_program(attachment))
			continue;
		series->hook_kind = series->hook_kind ?: attachment_kind_name(attachment->kind);
		why = why ?: why_unpriced(hooks, attachment);
		slows_syscalls |= attachment_traces_syscalls(attachment);
	}
	if (slows_syscalls)
		add_slow_path(hooks, series);
	if (!series->hook_kind && hooks_apply_to(series->target)) {
		why = why_unseen(series);
		series->hook_kind = why ? "unknown" : NULL;
	}
	is_priced = series->hook_kind && !why;
	vec_for(reading, &series->readings) {
		if (is_priced && reading->metric->source != METRIC_RUNS && !reading->error)
			why = add_to_reading(hooks, &attach_info->attachments, reading) ?: why;
	}
	if (why)
		notes_add(&series->notes, NOTE_HOOK_NOT_MEASURED,
			  "the cost of its %s hook is not measured: %s", series->hook_kind, why);
}

void hooks_clear(struct hooks *hooks)
{
	vec_for(price, &hooks->prices)
		free(price->why_not);
	vec_free(&hooks->prices);
	slow_path_clear(&hooks->slow_path);
}
