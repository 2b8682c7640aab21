/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A descriptor that becomes readable at a steady pace. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* With a period of 0 it stands still. The descriptor, or a negative errno that is not logged. */
int ticker_open(__u64 period_ns);
/* Makes it unreadable until the next tick. Returns whether there has been one. */
bool ticker_clear(int fd);
/* Has it tick once more, after that long, and then stand still. */
void ticker_once(int fd, __u64 delay_ns);
