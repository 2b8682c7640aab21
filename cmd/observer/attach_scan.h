/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps the owners and attachments of a run's programs up to date, has their hooks calibrated, and
 * adds what follows from those to each snapshot. No error is logged.
 */
#pragma once

#include "engine/engine.h"

/* It comes first, since the choice of a method depends on where a program is attached. */
void attach_scan_open(struct engine *engine);
