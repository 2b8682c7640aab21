// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/caps.h"

#include <errno.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/mem.h"

static const struct capability {
	enum caps_need need;
	cap_value_t value;
	const char *name;
	bool implied_by_admin;
} capabilities[] = {
	{ NEED_BPF, CAP_BPF, "CAP_BPF", true },
	{ NEED_PERFMON, CAP_PERFMON, "CAP_PERFMON", true },
	{ NEED_SYS_ADMIN, CAP_SYS_ADMIN, "CAP_SYS_ADMIN", true },
	{ NEED_NET_ADMIN, CAP_NET_ADMIN, "CAP_NET_ADMIN", false },
	{ NEED_SYS_PTRACE, CAP_SYS_PTRACE, "CAP_SYS_PTRACE", false },
	{ NEED_DAC_READ_SEARCH, CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", false },
	{ NEED_SYSLOG, CAP_SYSLOG, "CAP_SYSLOG", false },
	{ NEED_LEASE, CAP_LEASE, "CAP_LEASE", false },
};

DEFINE_CLEANUP(cap_t, cap_free)

static bool in_effect(cap_t caps, cap_value_t value)
{
	cap_flag_value_t flag = CAP_CLEAR;

	cap_get_flag(caps, value, CAP_EFFECTIVE, &flag);
	return flag == CAP_SET;
}

char *caps_missing(unsigned int needs)
{
	AUTO(cap_freep) cap_t caps = xcheck(cap_get_proc());
	bool admin = in_effect(caps, CAP_SYS_ADMIN);
	char *names = NULL;

	if (needs & NEED_SYS_ADMIN)
		needs &= ~(NEED_BPF | NEED_PERFMON);
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		const struct capability *cap = &capabilities[i];
		AUTO_FREE char *earlier = NULL;

		if (!(needs & cap->need) || in_effect(caps, cap->value) ||
		    (admin && cap->implied_by_admin))
			continue;
		earlier = names;
		names = earlier ? xasprintf("%s and %s", earlier, cap->name) : xstrdup(cap->name);
	}
	return names;
}

bool caps_have(unsigned int needs)
{
	AUTO_FREE char *missing = caps_missing(needs);

	return !missing;
}

int caps_require(unsigned int needs, const char *step)
{
	AUTO_FREE char *missing = caps_missing(needs);

	if (!missing)
		return 0;
	return log_err(-EPERM, "%s needs %s; %s", step, missing,
		       geteuid() ? "run bpfprof as root"
				 : "grant that to this container or service");
}

int caps_keep_only(unsigned int needs)
{
	AUTO(cap_freep) cap_t held = xcheck(cap_get_proc());
	AUTO(cap_freep) cap_t kept = xcheck(cap_init());

	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		cap_value_t value = capabilities[i].value;

		if (!(needs & capabilities[i].need))
			continue;
		if (!in_effect(held, value) && capabilities[i].implied_by_admin)
			value = CAP_SYS_ADMIN;
		if (!in_effect(held, value))
			continue;
		cap_set_flag(kept, CAP_PERMITTED, 1, &value, CAP_SET);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &value, CAP_SET);
	}
	/* Without no_new_privs, root would get them all back at an exec. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || cap_set_proc(kept))
		return log_err(-errno, "cannot give up capabilities: %m");
	return 0;
}
