/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a result says about the machine that it came from. */
#pragma once

#include <stdbool.h>

struct machine {
	char name[65];
	char kernel[65];
	char arch[65];
	char cpu[128];
	unsigned int cpus; /* as many as could ever be online; 0 if unknown */
};

void machine_describe(struct machine *machine);
/* Whether the CPU and the kernel let a process turn one on. */
bool machine_offers_shadow_stacks(void);
