/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the probe for `inside` shares with user space. Both sides compile this file. */
#pragma once

/* The kernel's PID_MAX_LIMIT. */
#define PID_LIMIT (1U << 22)

/* Whether the stacks of a process are wanted. User space learns that some time after its start. */
enum interest {
	INTEREST_UNKNOWN,
	INTEREST_FOLLOWED,
	INTEREST_NONE,
};
