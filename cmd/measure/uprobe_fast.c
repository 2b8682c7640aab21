// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `exit fast` uses the kernel's return probe, which replaces a return address on the stack. */
#include <errno.h>
#include <fnmatch.h>
#include <sys/utsname.h>

#include "measure/uprobe_state.h"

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

int uprobes_check_fast(const struct uprobes *uprobes)
{
	struct utsname host;

	if (!uprobes->measuring || uprobes->config->exit_mode != EXIT_MODE_FAST)
		return 0;
	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct func_plan *plan = uprobes->subjects[i].plan;

		if (plan && plan->binary->is_go)
			return log_err(
				-EOPNOTSUPP,
				"'exit fast' would crash %s, since Go reads and moves its stacks; use 'exit safe'",
				plan->binary->path);
	}
	/* Whatever runs now without a filter may install one later. */
	if (!uname(&host) && !strcmp(host.machine, "x86_64") &&
	    uprobes_release_trips_seccomp(host.release))
		return log_err(
			-EOPNOTSUPP,
			"on Linux %s, 'exit fast' kills a target that is or comes under seccomp; use 'exit safe', or Linux 6.12.14, 6.13.3 or later",
			host.release);
	return 0;
}
