/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The limit on open files: a run needs a few for each CPU and each target. */
#pragma once

/* Lifts the soft limit to the hard one. */
void limits_raise(void);
/* Puts it back, in a child. */
void limits_restore(void);
