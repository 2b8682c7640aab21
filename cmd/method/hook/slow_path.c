// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/hook/slow_path.h"

#include <fnmatch.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/cpus.h"
#include "host/ksyms.h"

#define MACHINE_RATE 8000
#define BUFFER_BYTES (128UL << 10)
/* The function that was interrupted, and its caller. */
#define FRAMES 2
/*
 * The filter's function also copies the arguments of the calls that pass, which their programs'
 * hooks have already. Turning calls away takes up to this share of what PATH_COMMON does.
 */
#define MAX_FILTER_SHARE 0.5

/* x86-64 calls a tracepoint's only tracer directly, and needs this loop for several. */
#ifdef __x86_64__
#define PART_OF_ITERATOR PATH_CROWDED
#else
#define PART_OF_ITERATOR PATH_COMMON
#endif

/*
 * The path's functions from Linux 5.10 on, to which a compiler may add a suffix. Any other that one
 * of them calls is a small helper, and counts as its caller.
 */
static const struct {
	const char *pattern;
	enum path_part part;
} functions[] = {
	{ "syscall_trace_e*", PATH_COMMON },
	{ "syscall_exit_work*", PATH_COMMON },
	{ "trace_syscall_e*", PATH_COMMON },
	{ "perf_syscall_e*", PATH_FILTER },
	{ "__traceiter_sys_e*", PART_OF_ITERATOR },
	/* Most builds inline these. */
	{ "audit_context*", PATH_COMMON },
	{ "audit_syscall_exit*", PATH_COMMON },
	{ "syscall_get_return_value*", PATH_COMMON },
	/* The way to one program, which that program's own hook has. */
	{ "trace_call_bpf*", PATH_BEYOND },
	{ "perf_call_bpf_*", PATH_BEYOND },
	{ "perf_trace_*", PATH_BEYOND },
	{ "perf_tp_event*", PATH_BEYOND },
	{ "bpf_trace_run*", PATH_BEYOND },
	{ "__bpf_trace_sys_e*", PATH_BEYOND },
	/* Others that use the path. */
	{ "ftrace_syscall_e*", PATH_BEYOND },
	{ "trace_event_raw_event_sys_e*", PATH_BEYOND },
	{ "__secure_computing*", PATH_BEYOND },
	{ "__seccomp_*", PATH_BEYOND },
	{ "__audit_syscall_*", PATH_BEYOND },
	{ "ptrace_*", PATH_BEYOND },
	{ "syscall_user_dispatch*", PATH_BEYOND },
};

/* Returns why the path cannot be found, for the caller to free, or NULL. */
static char *find_code(struct slow_path *path)
{
	AUTO(ksyms_clear) struct ksyms ksyms = {};
	bool found = false;

	ksyms_read(KSYMS_PATH, &ksyms);
	if (!ksyms.count)
		return ksyms_explain(KSYMS_PATH);
	vec_for(symbol, &ksyms) {
		for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
			if (*symbol->name != *functions[i].pattern ||
			    fnmatch(functions[i].pattern, symbol->name, 0))
				continue;
			*vec_push(&path->code) =
				(struct path_code){ symbol->address, ksyms_end(&ksyms, symbol),
						    functions[i].part };
			found |= functions[i].part == PATH_COMMON;
		}
	}
	return found ? NULL : xstrdup("bpfprof does not know this kernel's functions for it");
}

static __u64 allowed_rate(__u64 wanted)
{
	__u64 rate = MIN(wanted, MACHINE_RATE / (__u64)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1));

	return MAX(MIN(rate, pauses_safe_rate()), 1);
}

void slow_path_open(struct slow_path *path, unsigned int rate)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_type = PERF_SAMPLE_CALLCHAIN,
					.sample_max_stack = FRAMES,
					.exclude_user = 1,
					.exclude_idle = 1,
					.exclude_callchain_user = 1 };
	int err;

	if (path->rings || path->why_not)
		return;
	path->why_not = cpus_are_isolated()
				? xstrdup("samples would interrupt this machine's isolated CPUs")
				: find_code(path);
	if (path->why_not)
		return;
	path->pauses.clock_rate = allowed_rate(rate);
	attr.sample_period = path->period_ns = NS_PER_S / path->pauses.clock_rate | 1;
	err = rings_open(attr, BUFFER_BYTES, &path->rings);
	if (err)
		path->why_not = xasprintf("no samples can be taken (%s); allow perf events",
					  strerror(-err));
}

void slow_path_enable(struct slow_path *path, bool enable)
{
	if (enable != path->is_enabled)
		rings_enable(path->rings, enable);
	path->is_enabled = enable;
}

static int compare_address(const void *key, const void *item)
{
	const struct path_code *code = item;
	__u64 address = *(const __u64 *)key;

	return address < code->start ? -1 : address >= code->end;
}

/* One pass over the samples. */
struct pass {
	const struct slow_path *path;
	__u64 end_ns;
	__u64 samples[PATH_PARTS];
};

/* The innermost frame that is in a known function decides. */
static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	struct pass *pass = context;
	const __u64 *length = (const __u64 *)(sample + 1);
	const struct path_code *code = NULL;

	(void)cpu;
	if (sample->time_ns > pass->end_ns)
		return true;
	for (const __u64 *frame = length + 1; !code && frame <= length + *length; frame++)
		code = bsearch(frame, pass->path->code.items, pass->path->code.count, sizeof(*code),
			       compare_address);
	pass->samples[code ? code->part : PATH_BEYOND]++;
	return true;
}

static struct path_time time_so_far(const struct slow_path *path)
{
	const double *ns = path->totals_ns;
	double filter_ns = fmin(ns[PATH_FILTER], MAX_FILTER_SHARE * ns[PATH_COMMON]);

	return (struct path_time){ ns[PATH_COMMON] + filter_ns + ns[PATH_CROWDED],
				   ns[PATH_CROWDED] };
}

struct path_time slow_path_take(struct slow_path *path, __u64 end_ns)
{
	struct path_time before = time_so_far(path), now;
	struct pass pass = { path, .end_ns = end_ns };
	__u64 seen = path->rings->seen;
	__u64 lost = path->rings->lost;

	rings_drain(path->rings, take_sample, &pass);
	if (path->is_enabled)
		pauses_end(&path->pauses, path->rings);
	seen = path->rings->seen - seen;
	lost = path->rings->lost - lost;
	/* Those that a full buffer has lost are taken to be like the rest. */
	for (enum path_part part = 0; seen && part < PATH_PARTS; part++)
		path->totals_ns[part] += (double)(pass.samples[part] * path->period_ns) *
					 (double)(seen + lost) / (double)seen;
	now = time_so_far(path);
	return (struct path_time){ now.whole_ns - before.whole_ns,
				   now.crowded_ns - before.crowded_ns };
}

void slow_path_clear(struct slow_path *path)
{
	rings_freep(&path->rings);
	free(path->why_not);
	vec_free(&path->code);
}
