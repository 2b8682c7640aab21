// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Probes that would harm the target. Most cases concern `exit fast`: the kernel's return probe
 * replaces a return address on the stack.
 */
#include <errno.h>
#include <fnmatch.h>
#include <sys/utsname.h>

#include "host/machine.h"
#include "method/uprobe/state.h"

/*
 * Linux 6.11 made x86-64's return probe a system call, which seccomp filters did not expect. Commit
 * cf6cb56ef244 exempted it. Trying would kill a process, so the version has to tell.
 */
bool uprobes_release_trips_seccomp(const char *release)
{
	char *rest;
	long major = strtol(release, &rest, 10);
	long minor = *rest == '.' ? strtol(rest + 1, &rest, 10) : 0;
	long patch = *rest == '.' ? strtol(rest + 1, &rest, 10) : 0;

	return major == 6 &&
	       (minor == 11 || (minor == 12 && patch < 14) || (minor == 13 && patch < 3));
}

bool uprobes_needs_return_address(const char *symbol)
{
	static const char *const patterns[] = {
		/* These are not called, and have other data where a return address would be. */
		"start",
		"start_context",
		"startcontext",
		"restore_rt",
		"dl_start_user",
		"dl_runtime_*",
		/* These return twice, or on another stack. */
		"setjmp",
		"sigsetjmp",
		"vfork",
		"libc_vfork",
		"getcontext",
		"swapcontext",
		/* These look at who called them. */
		"dlopen",
		"dlmopen",
		"dlsym",
		"dlvsym",
		"backtrace",
		"mcount",
		"fentry__",
		"Unwind_*",
		"cxa_throw",
		"cxa_rethrow",
	};
	AUTO_FREE char *name = xstrdup(symbol ? symbol + strspn(symbol, "_") : "");

	/* A plain "start" is anybody's function. */
	if (symbol && !strcmp(symbol, "start"))
		return false;
	name[strcspn(name, "@")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (!fnmatch(patterns[i], name, 0))
			return true;
	}
	return false;
}

/* Whether it holds for some process that `pid` names, or with `pid all` for any. */
static bool any_target_process(const struct method_config *config, bool (*holds)(pid_t pid))
{
	struct pids pids = {};
	bool found = false;

	processes_list_family(config->pid, &pids);
	vec_for(pid, &pids)
		found = found || holds(*pid);
	vec_free(&pids);
	return found;
}

/* Whether a process that will be probed has a shadow stack, or COMMAND is told to turn one on. */
static bool meets_shadow_stack(const struct method_config *config)
{
	const char *tunables = getenv("GLIBC_TUNABLES");

	if (config->child) {
		for (char *const *word = config->child->argv; *word; word++) {
			if (strstr(*word, "GLIBC_TUNABLES=") && strstr(*word, "SHSTK"))
				return true;
		}
		return tunables && strstr(tunables, "SHSTK") && !strstr(tunables, "-SHSTK");
	}
	return any_target_process(config, process_has_shadow_stack);
}

/*
 * The kernel emulates a probed call without pushing on the shadow stack, and the callee's return
 * then kills the process. Few functions start so, which is why a mere chance is reason enough.
 */
static void leave_out_calls(struct uprobes *uprobes)
{
	int at_risk = -1;

	for (size_t i = 0; i < uprobes->target_count; i++) {
		struct probed_func *func = &uprobes->funcs[i];

		if (func->pairing == PAIR_LEFT_OUT || !func->plan->entry_calls)
			continue;
		if (at_risk < 0)
			at_risk = machine_offers_shadow_stacks() ||
				  meets_shadow_stack(uprobes->config);
		if (at_risk)
			probed_func_leave_out(
				func,
				xstrdup(func->plan->points.count
						? "one of its lines begins with a call, and a probe there kills a process that has a shadow stack; name another line"
						: "its first instruction is a call, and a probe there kills a process that has a shadow stack; build it without -pg -mfentry"));
	}
}

/* The setting that makes COMMAND copy its code to huge pages, or NULL. */
static const char *find_code_mover(char *const *words)
{
	static const char *const settings[] = {
		"--use-largepages=on",	     "--use-largepages=silent", /* Node.js */
		"opcache.huge_code_pages=1", "opcache.huge_code_pages=On", /* PHP */
		"HUGETLB_ELFMAP=R",	     "liblppreload.so",
	};

	for (; *words; words++) {
		for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
			if (strstr(*words, settings[i]))
				return settings[i];
		}
	}
	return NULL;
}

static bool has_writable_code(const struct binary *binary, __u64 offset)
{
	const Elf64_Phdr *segment = binary_segment_at(binary, offset);

	return segment && segment->p_flags & PF_W;
}

/*
 * A breakpoint that is copied to anonymous memory belongs to no uprobe, so the kernel sends
 * SIGTRAP. A writable mapping gets no breakpoint in the first place.
 */
static void leave_out_unprobed_memory(struct uprobes *uprobes)
{
	const struct child *child = uprobes->config->child;
	const char *mover = child ? find_code_mover(child->argv) ?: find_code_mover(environ) : NULL;

	for (size_t i = 0; i < uprobes->target_count; i++) {
		struct probed_func *func = &uprobes->funcs[i];

		if (func->pairing == PAIR_LEFT_OUT)
			continue;
		if (mover && !func->plan->binary->is_library)
			probed_func_leave_out(
				func,
				xasprintf(
					"with %s the program moves its code to anonymous memory, where a probe would kill it; run it without",
					mover));
		if (has_writable_code(func->plan->binary, func->plan->entry))
			probed_func_leave_out(
				func,
				xstrdup("its segment is writable, and the kernel puts no probe there; link it without -N"));
	}
}

/* A vendor's "6.12.0" may well have the fix, so only a target that is at risk now is refused. */
static int check_seccomp(const struct method_config *config)
{
	struct utsname host;

	if (uname(&host) || strcmp(host.machine, "x86_64") != 0 ||
	    !uprobes_release_trips_seccomp(host.release))
		return 0;
	if (config->child ? process_has_seccomp(config->child->pid)
			  : any_target_process(config, process_has_seccomp))
		return log_err(
			-EOPNOTSUPP,
			"on Linux %s, 'exit fast' can kill a process under seccomp, as one here is; use 'exit safe', or Linux 6.12.14, 6.13.3 or later",
			host.release);
	log_warn(
		"on Linux %s, 'exit fast' can kill a target that installs a seccomp filter later; 'exit safe' cannot",
		host.release);
	return 0;
}

static int check_fast(const struct uprobes *uprobes)
{
	if (!uprobes->measuring || uprobes->config->exit_mode != EXIT_MODE_FAST)
		return 0;
	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct func_plan *plan = uprobes->funcs[i].plan;

		if (plan && plan->binary->is_go)
			return log_err(
				-EOPNOTSUPP,
				"'exit fast' would crash %s, since Go reads and moves its stacks; use 'exit safe'",
				plan->binary->path);
	}
	if (meets_shadow_stack(uprobes->config))
		return log_err(
			-EOPNOTSUPP,
			"'exit fast' can kill a process that has a shadow stack, as one here does; use 'exit safe'");
	return check_seccomp(uprobes->config);
}

int uprobes_check_harm(struct uprobes *uprobes)
{
	pid_t pid = uprobes->config->pid;
	pid_t tracer = pid ? process_tracer(pid) : 0;

	if (tracer)
		log_warn(
			"process %d is traced by %d: a debugger misses watchpoints on probed instructions, and its breakpoints clash with the probes",
			pid, tracer);
	leave_out_calls(uprobes);
	leave_out_unprobed_memory(uprobes);
	return check_fast(uprobes);
}
