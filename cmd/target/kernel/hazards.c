// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/hazards.h"

#include <fnmatch.h>

#include "base/mem.h"

static const char *const of_probes[] = {
	"__bpf_prog_enter*",
	"__bpf_prog_exit*",
	"__bpf_tramp_*",
	"bpf_prog_inc_misses_counter",
	"update_prog_stats",
	"bpf_spin_*lock",
	"bpf_get_smp_processor_id",
	"bpf_get_current_*",
	"bpf_get_ns_current_pid_tgid",
	"bpf_this_cpu_ptr",
	"bpf_ktime_get_ns",
	"bpf_probe_read_*",
	"bpf_perf_event_*",
	"bpf_get_stack*",
	"bpf_trace_run*",
	"*array_map_lookup_elem",
	"migrate_disable",
	"migrate_enable",
	"preempt_count_*",
	"preempt_schedule*",
	"*rcu_read_lock*",
	"*rcu_read_unlock*",
	"*sched_clock*",
	"debug_smp_processor_id",
	"__stack_chk_fail",
	NULL,
};

static const char *const of_patching[] = {
	"*text_poke*",	  "poke_int3_handler", "*ftrace_*",	    "do_int3*", "do_sync_core",
	"aarch64_insn_*", "__aarch64_insn_*",  "*kprobe_*handler*", NULL,
};

static const char *const of_idling[] = {
	"do_idle",
	"cpu_startup_entry",
	"default_idle*",
	"arch_cpu_idle*",
	"cpu_do_idle",
	"cpu_idle_poll",
	"cpuidle_enter*",
	"call_cpuidle*",
	"poll_idle",
	"intel_idle*",
	"acpi_idle_*",
	"mwait_idle*",
	"*_safe_halt",
	"*_halt",
	"*play_dead*",
	"psci_*idle*",
	"psci_cpu_suspend*",
	"*cpu_suspend*",
	"ct_*",
	"rcu_idle_*",
	"rcu_eqs_*",
	"rcu_irq_*",
	"rcu_nmi_*",
	"rcu_is_watching",
	"irqentry_*",
	"*_from_user_mode*",
	"*_to_user_mode*",
	"__switch_to*",
	NULL,
};

static const char *const of_ending[] = {
	"*_sys_exit",
	"*_sys_exit_group",
	"do_exit",
	"do_group_exit",
	"do_task_dead",
	"make_task_dead",
	"kthread",
	"kthread_exit",
	"kthread_complete_and_exit",
	"__module_put_and_*exit",
	"call_usermodehelper_exec_async",
	"io_wq_worker",
	"io_sq_thread",
	"vhost_task_fn",
	"ret_from_fork*",
	"get_signal",
	"do_signal",
	"arch_do_signal_or_restart",
	"do_notify_resume",
	"do_syscall_*",
	"do_fast_syscall_32",
	"x64_sys_call",
	"ia32_sys_call",
	"x32_sys_call",
	"invoke_syscall",
	"do_el0_svc*",
	"el0_svc*",
	"__secure_computing",
	"__seccomp_filter",
	"syscall_trace_enter*",
	"panic",
	"machine_kexec",
	"rewind_stack_*",
	NULL,
};

static const struct {
	const char *const *patterns;
	const char *why;
} hazards[] = {
	{ of_probes, "the probes themselves run through it" },
	{ of_patching, "the kernel runs it while it puts probes in place" },
	{ of_idling,
	  "it runs where a CPU idles or changes its context, and BPF is not safe there" },
	{ of_ending,
	  "a thread can end inside it, which would leave a part of the probe in the kernel for good" },
};

const char *kernel_hazard(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(hazards); i++) {
		for (const char *const *pattern = hazards[i].patterns; *pattern; pattern++) {
			if (!fnmatch(*pattern, name, 0))
				return hazards[i].why;
		}
	}
	return NULL;
}
