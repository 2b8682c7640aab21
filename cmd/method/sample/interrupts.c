// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/interrupts.h"

#include <fnmatch.h>

#include "target/prog/prog.h"

/* The first pattern that fits decides. */
static const struct {
	const char *pattern;
	enum interrupts interrupts;
} tracepoints[] = {
	{ "sys_enter*", INTERRUPTS_ON },
	{ "sys_exit*", INTERRUPTS_ON },
	{ "sched_process_exec", INTERRUPTS_ON },
	{ "sched_process_exit", INTERRUPTS_ON },
	{ "sched_process_fork", INTERRUPTS_ON },
	{ "softirq_e*", INTERRUPTS_ON },
	/* Under a run queue's lock. */
	{ "sched_switch", INTERRUPTS_OFF },
	{ "sched_waking", INTERRUPTS_OFF },
	{ "sched_wakeup*", INTERRUPTS_OFF },
	{ "sched_migrate_task", INTERRUPTS_OFF },
	{ "sched_stat_*", INTERRUPTS_OFF },
	/* Under the lock of a process's signals, or of the timers. */
	{ "signal_*", INTERRUPTS_OFF },
	{ "itimer_*", INTERRUPTS_OFF },
	{ "hrtimer_start", INTERRUPTS_OFF },
	{ "hrtimer_cancel", INTERRUPTS_OFF },
	/* In an interrupt. */
	{ "irq_handler_*", INTERRUPTS_OFF },
	{ "local_timer_*", INTERRUPTS_OFF },
	{ "softirq_raise", INTERRUPTS_OFF },
};

static enum interrupts at_attachment(const struct attachment *attachment)
{
	enum attachment_kind kind = attachment_entry_kind(attachment->kind);
	const char *where = attachment->where ?: "";

	if (kind == AT_UPROBE || kind == AT_LSM || kind == AT_CGROUP || kind == AT_ITER)
		return INTERRUPTS_ON;
#ifdef __aarch64__
	/* Its handler runs inside the breakpoint's exception. */
	if (attachment->kind == AT_KPROBE && !attachment->multi)
		return INTERRUPTS_OFF;
#endif
	if (kind == AT_STRUCT_OPS && !fnmatch("tcp_congestion_ops.*", where, 0))
		return INTERRUPTS_ON;
	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		if (attachment_is_tracepoint(attachment, tracepoints[i].pattern))
			return tracepoints[i].interrupts;
	}
	return INTERRUPTS_MAY_BE_OFF;
}

enum interrupts interrupts_of(const struct target *target)
{
	const struct prog *prog = target_prog(target);
	enum interrupts worst =
		prog->attach_info.attachments.count ? INTERRUPTS_ON : INTERRUPTS_MAY_BE_OFF;

	switch (prog->type) {
	case BPF_PROG_TYPE_PERF_EVENT:
		return INTERRUPTS_OFF;
	case BPF_PROG_TYPE_KPROBE:
	case BPF_PROG_TYPE_TRACEPOINT:
	case BPF_PROG_TYPE_RAW_TRACEPOINT:
	case BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE:
	case BPF_PROG_TYPE_TRACING:
	case BPF_PROG_TYPE_STRUCT_OPS:
		vec_for(attachment, &prog->attach_info.attachments) {
			if (at_attachment(attachment) > worst)
				worst = at_attachment(attachment);
		}
		return worst;
	default:
		return INTERRUPTS_ON;
	}
}
