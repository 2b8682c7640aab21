/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A descriptor that becomes readable at a steady pace. */
#pragma once

#include <linux/types.h>

/* The descriptor, or a negative errno that is not logged. */
int ticker_open(__u64 period_ns);
/* Makes it unreadable until the next tick. */
void ticker_clear(int fd);
