// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/hook/calibration_target.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "method/empty.h"
#include "method/uprobe/state.h"
#include "perf/counters.h"
#include "target/func/own_code.h"

#define TRACEPOINT "itimer_state"
#define KPROBE_RETURN 1
/* Few, so that most calls miss what the kernel does now and then, such as making random numbers. */
#define PASSES 2
#define PASSES_OF_A_TEST_RUN 128

/* A function for each of enum probed_insn. The one for PROBED_UNKNOWN never gets a probe. */
#define STRIDE 32
#define PAD_BYTES 4
#define FUNCTION(body) PAD "\n" body "\nret\n.balign 32\n"

#if defined(__x86_64__)
#define KERNEL_FUNCTION "__x64_sys_setitimer"
#define PAD "endbr64"
#define FUNCTIONS                                \
	FUNCTION("")                             \
	FUNCTION("lea 1(%rdi), %rax")            \
	FUNCTION("push %rbp; pop %rbp")          \
	FUNCTION(".byte 0x0f, 0x1f, 0x40, 0x00") \
	FUNCTION("") FUNCTION("") FUNCTION(".byte 0x0f, 0x1f, 0x44, 0x00, 0x00")
#elif defined(__aarch64__)
#define KERNEL_FUNCTION "__arm64_sys_setitimer"
#define PAD "hint 34"
#define FUNCTIONS                 \
	FUNCTION("")              \
	FUNCTION("add x0, x0, 1") \
	FUNCTION("adr x1, .") FUNCTION("nop") FUNCTION("") FUNCTION("") FUNCTION("")
#endif
_Static_assert(PROBED_KINDS == 7, "FUNCTIONS has that many");

__asm__(".pushsection .text\n"
	".balign 32\n"
	".globl hook_target_code\n"
	".hidden hook_target_code\n"
	"hook_target_code:\n" FUNCTIONS ".popsection\n");

extern const char hook_target_code[] __attribute__((visibility("hidden")));

struct calibration_target calibration_target_open(struct hook_class class)
{
	const struct empty_shape shape = { BPF_PROG_TYPE_SOCKET_FILTER, .btf = true,
					   .arg_count = 1 };

	if (class.variant != HOOK_IN_PROGRAM)
		return (struct calibration_target){ class, PASSES, .programs = { -1, -1 } };
	return (struct calibration_target){
		class, PASSES_OF_A_TEST_RUN, .programs = { empty_load(&shape), empty_load(&shape) }
	};
}

void calibration_target_call(const struct calibration_target *hook_target, bool hooked)
{
	struct itimerval stopped = {};

	if (hook_target->class.variant == HOOK_IN_PROGRAM) {
		empty_run(hook_target->programs[hooked], hook_target->passes, NULL);
		return;
	}
	for (unsigned int i = 0; i < hook_target->passes; i++) {
		if (hook_target->class.kind == AT_UPROBE)
			calibration_call_code(
				hook_target_code +
					(size_t)STRIDE * (hooked ? hook_target->class.insn : 0),
				NULL);
		else
			syscall(hooked ? SYS_setitimer : SYS_getitimer, ITIMER_VIRTUAL, &stopped,
				NULL);
	}
}

void calibration_target_clear(struct calibration_target *hook_target)
{
	struct closer *closer = closer_new();

	closer_take(closer, &hook_target->links);
	closer_free(closer);
	fd_close(&hook_target->programs[0]);
	fd_close(&hook_target->programs[1]);
}

static int keep(struct fds *links, int fd)
{
	if (fd >= 0)
		*vec_push(links) = fd;
	return fd < 0 ? fd : 0;
}

/* The program runs although the event stays disabled. */
static int attach_to_event(enum bpf_prog_type type, struct perf_event_attr attr, struct fds *links)
{
	AUTO_CLOSE int prog = empty_load(&(struct empty_shape){ .type = type });
	int event;

	attr.size = sizeof(attr);
	attr.disabled = 1;
	event = prog < 0 ? prog : counter_open(&attr, 0, -1, -1);
	return keep(links, event) ?: ioctl(event, PERF_EVENT_IOC_SET_BPF, prog) ? -errno : 0;
}

static int attach_tracepoint(enum hook_variant variant, struct fds *links)
{
	static const char *const events[] = { [HOOK_PLAIN] = "timer/" TRACEPOINT,
					      [HOOK_SYSCALL_ENTRY] = "syscalls/sys_enter_setitimer",
					      [HOOK_SYSCALL_EXIT] = "syscalls/sys_exit_setitimer" };
	static const char *const roots[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };
	char id[16];

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		if (!file_read_line(id, sizeof(id), "%s/events/%s/id", roots[i], events[variant]))
			return attach_to_event(
				BPF_PROG_TYPE_TRACEPOINT,
				(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
							  .config = strtoul(id, NULL, 10) },
				links);
	}
	return -ENOMEDIUM;
}

static int attach_raw_tracepoint(struct fds *links)
{
	AUTO_CLOSE int prog =
		empty_load(&(struct empty_shape){ .type = BPF_PROG_TYPE_RAW_TRACEPOINT });

	return keep(links, prog < 0 ? prog : bpf_raw_tracepoint_open(TRACEPOINT, prog));
}

static int attach_kprobe(bool on_return, struct fds *links)
{
	char pmu[16];

	return file_read_line(pmu, sizeof(pmu), "/sys/bus/event_source/devices/kprobe/type")
		       ?: attach_to_event(BPF_PROG_TYPE_KPROBE,
					  (struct perf_event_attr){
						  .type = strtoul(pmu, NULL, 10),
						  .config = on_return ? KPROBE_RETURN : 0,
						  .kprobe_func = (uintptr_t)KERNEL_FUNCTION },
					  links);
}

static int attach_kprobe_multi(bool on_return, struct fds *links)
{
	const char *function = KERNEL_FUNCTION;
	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.syms = &function,
		    .kprobe_multi.cnt = 1,
		    .kprobe_multi.flags = on_return ? BPF_F_KPROBE_MULTI_RETURN : 0);
	AUTO_CLOSE int prog = empty_load(&(struct empty_shape){
		.type = BPF_PROG_TYPE_KPROBE, .attach_type = BPF_TRACE_KPROBE_MULTI });

	return keep(links,
		    prog < 0 ? prog : bpf_link_create(prog, 0, BPF_TRACE_KPROBE_MULTI, &options));
}

/* Without a `target_fd`, to the kernel's function. */
static int attach_fentry(int target_fd, bool on_return, struct fds *links)
{
	int id = target_fd ? EMPTY_ENTRY_BTF_ID
			   : libbpf_find_vmlinux_btf_id(KERNEL_FUNCTION, BPF_TRACE_FENTRY);
	AUTO_CLOSE int prog =
		id < 0 ? id
		       : empty_load(&(struct empty_shape){
				 .type = BPF_PROG_TYPE_TRACING,
				 .attach_type = on_return ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
				 .attach_btf_id = id,
				 .attach_fd = target_fd });

	return keep(links, prog < 0 ? prog : bpf_raw_tracepoint_open(NULL, prog));
}

static int attach_uprobe(const struct hook_class *class, bool on_return, struct fds *links)
{
	enum uprobe_kind kind = class->variant == HOOK_MULTI ? UPROBE_MULTI : UPROBE_CLASSIC;
	AUTO_CLOSE int prog = uprobe_load_idle(kind);
	AUTO(binary_releasep) struct binary *self = NULL;
	enum log_level level = log_set_level(LOG_SILENT);
	__u64 offset = 0;
	/* It compares memory with the file, so it gets only the function that has no breakpoint. */
	int err = own_code_open(hook_target_code, STRIDE, &self, &offset);

	log_set_level(level);
	if (err || prog < 0)
		return err ?: prog;
	offset += STRIDE * class->insn + (class->insn == PROBED_LANDING_PAD ? 0 : PAD_BYTES);
	return uprobe_attach(&(struct uprobe_request){ .kind = kind,
						       .prog_fd = prog,
						       .path = self->attach_path,
						       .offsets = &offset,
						       .count = 1,
						       .pid = getpid(),
						       .on_return = on_return },
			     links);
}

static bool return_probe_would_kill(void)
{
	struct utsname host;

	return process_has_shadow_stack(getpid()) ||
	       (process_has_seccomp(getpid()) && !uname(&host) && !strcmp(host.machine, "x86_64") &&
		uprobes_release_trips_seccomp(host.release));
}

char *calibration_target_attach(struct calibration_target *hook_target, bool on_return)
{
	const struct hook_class *class = &hook_target->class;
	struct fds *links = &hook_target->links;
	int err;

	if (class->kind == AT_UPROBE && on_return && return_probe_would_kill())
		return xstrdup(
			"a return probe could kill bpfprof here; run it without seccomp and a shadow stack");
	if (class->kind == AT_UPROBE)
		err = attach_uprobe(class, on_return, links);
	else if (class->kind == AT_KPROBE)
		err = (class->variant == HOOK_MULTI ? attach_kprobe_multi
						    : attach_kprobe)(on_return, links);
	else if (class->kind == AT_FENTRY)
		err = attach_fentry(class->variant == HOOK_IN_PROGRAM ? hook_target->programs[true]
								      : 0,
				    on_return, links);
	else if (class->kind == AT_TRACEPOINT)
		err = attach_tracepoint(class->variant, links);
	else
		err = attach_raw_tracepoint(links);
	if (err == -ENOMEDIUM && class->kind == AT_TRACEPOINT)
		return xstrdup("that needs tracefs; mount it on /sys/kernel/tracing");
	return err ? xasprintf("the kernel refuses bpfprof one of its own (%s)", strerror(-err))
		   : NULL;
}
