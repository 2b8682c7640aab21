/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The event loop of a run: it starts the probes and COMMAND, and decides when all ends. */
#pragma once

#include "method/method.h"

struct run {
	const struct args *args; /* its `duration`, `interval` and `pid` */
	struct probes *probes;
	struct child *child; /* or NULL */
	bool quiet; /* no status line */
	/* Called as each interval but the last ends. */
	int (*on_interval)(void *context);
	void *context;
};

/* On return, with or without an error, the probes are stopped and COMMAND has been told to end. */
int run_to_end(const struct run *run);
