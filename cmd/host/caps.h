/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Capabilities: which are missing, and giving them up. */
#pragma once

#include <stdbool.h>

enum caps_need {
	NEED_BPF = 1 << 0, /* CAP_SYS_ADMIN serves as well */
	NEED_PERFMON = 1 << 1, /* CAP_SYS_ADMIN serves as well */
	NEED_SYS_ADMIN = 1 << 2,
	NEED_NET_ADMIN = 1 << 3,
	NEED_SYS_PTRACE = 1 << 4,
	NEED_DAC_READ_SEARCH = 1 << 5,
	NEED_SYSLOG = 1 << 6,
	NEED_LEASE = 1 << 7,
};

bool caps_have(unsigned int needs);
/* "CAP_BPF and CAP_PERFMON", for the caller to free, or NULL when none of `needs` is missing. */
char *caps_missing(unsigned int needs);
/* Logs "STEP needs CAP_X", with the remedy, and returns -EPERM if any is missing. */
int caps_require(unsigned int needs, const char *step);
/* Gives up every other capability, for good, in this thread and those that it starts. */
int caps_keep_only(unsigned int needs);
