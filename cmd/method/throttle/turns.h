/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whose turn it is for a burst. No I/O. */
#pragma once

#include "method/throttle/governor.h"

/* Sets the units of the burst, and whether it measures. Some unit must be in bursts. */
void turn_choose(struct burst *burst, const struct throttles *units, __u64 turn,
		 bool measures_apart);
