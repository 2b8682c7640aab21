/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whether a hardware counter that opens also works. A hypervisor may filter an event, which then
 * stands still, or trap every read of it. An emulator may interrupt late. Nothing is logged.
 */
#pragma once

#include "perf/metric.h"

#define COUNTER_DEAD \
	"its counter opens and never counts, as when a hypervisor filters the event; allow it there, or name other metrics"
#define COUNTER_UNPROVEN \
	"its counter has not counted once, so the event is very rare or a hypervisor filters it; run for longer, or name other metrics"
#define COUNTER_LATE \
	"this PMU interrupts late for it, so samples would miss the code that caused them; name cycles or time, or count it with fentry"

/* Sets the metric's findings, once. Call it before other counters take the PMU. */
void metric_put_to_test(struct metric *metric, enum metric_mode mode);
void metrics_put_to_test(struct metric_set *metrics, enum metric_mode mode);
/* For cycles or instructions: whether an overflow's interrupt is seen to come a period late. */
bool metric_interrupts_late(struct metric *metric);
