/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The buffers that probes send their records to, and the reader of those. */
#pragma once

#include "engine/engine.h"
#include "result/record.h"

struct tracer;

/* False if there is no room now; the record is then offered again later. */
typedef bool record_sink(void *context, const struct record *record);

/* Sets config.trace_fd, so it comes before engine_attach(). The engine owns the result. */
int tracer_open(struct engine *engine, record_sink *take, void *context, struct tracer **out);
/* Passes on the records that wait. */
void tracer_drain(struct tracer *tracer);
int tracer_totals(const struct tracer *tracer, struct record_totals *totals);
