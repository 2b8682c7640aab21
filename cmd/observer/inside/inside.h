/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `inside`: where the thread of a traced call ran and waited. It follows the threads by itself, and
 * takes nothing from the method but a record's thread and times.
 */
#pragma once

#include "engine/engine.h"
#include "result/record.h"

/* Does nothing unless the run needs it. It comes after details_open() and before the probes. */
int inside_open(struct engine *engine);
/* Gives the record its `inside`, and its `stack` if that is missing. They last until the next call.
 */
void inside_complete(const struct engine *engine, struct record *record);
