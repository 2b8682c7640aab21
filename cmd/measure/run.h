/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The event loop of a run: it starts the probes and COMMAND, and decides when all ends. */
#pragma once

#include "measure/probe.h"

struct run {
	struct probes *probes;
	struct child *child; /* or NULL */
	pid_t pid; /* a process whose end also ends the run, or 0 */
	__u64 duration_ns; /* 0: no limit */
	__u64 interval_ns; /* 0: no intervals */
	bool quiet; /* no status line */
	/* Called as each interval but the last ends. */
	int (*on_interval)(void *context);
	void *context;
};

/* On return, with or without an error, the probes are stopped and COMMAND has been told to end. */
int run_to_end(const struct run *run);
