/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Signals arrive through a descriptor. Every one that would end bpfprof acts as SIGTERM does. */
#pragma once

#include <stdbool.h>

/*
 * Blocks those, SIGCHLD, SIGPIPE and SIGXFSZ; main does so before all else, so that a signal during
 * set-up waits for the event loop. One that is ignored (nohup) stays so.
 */
void signals_block(void);
/* Lets them through again: for a child, and for commands that have nothing to finish. */
void signals_unblock(void);
/* A non-blocking descriptor that is readable while one of them is pending. */
int signals_open(void);
/* Empties that descriptor. True if a signal asked the run to end. */
bool signals_drain(int fd);
/* Whether such a signal is waiting, for long loops outside the event loop. It stays pending. */
bool signals_stop_pending(void);
