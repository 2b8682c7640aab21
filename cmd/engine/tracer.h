/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The buffers that probes send their records to, and the reader of those. */
#pragma once

#include "method/method.h"
#include "result/record.h"

struct tracer;

/* Where the records go. The run loop calls both through the tracer's probe. */
struct record_sink {
	/* False if it has no room now; the record is then offered again later. */
	bool (*take)(void *context, const struct record *record);
	/* Called after each batch. */
	int (*flush)(void *context);
	void *context;
};

/* Sets config->trace_fd, so it comes before the other probes. `probes` owns the result. */
int tracer_open(struct probe_config *config, const struct targets *targets, struct record_sink sink,
		struct probes *probes, struct tracer **out);
/* Once the probes are stopped: passes on the records that are left. False if the sink took not all.
 */
bool tracer_finish(struct tracer *tracer);
/* Detaches and frees every probe but the tracer's own. */
void tracer_close_others(struct tracer *tracer, struct probes *probes);
int tracer_totals(const struct tracer *tracer, struct record_totals *totals);
