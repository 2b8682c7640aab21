// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/limits.h"

#include <sys/resource.h>

static struct rlimit inherited;

void limits_raise(void)
{
	if (!getrlimit(RLIMIT_NOFILE, &inherited))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ inherited.rlim_max, inherited.rlim_max });
}

void limits_restore(void)
{
	if (inherited.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited);
}
