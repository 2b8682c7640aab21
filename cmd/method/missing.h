/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The step down for counters that the machine lacks. */
#pragma once

#include "perf/counters.h"
#include "method/method.h"

/* One line for each reason, with the metrics that it holds for. If any is missing, adds `time`. */
int missing_counters_report(struct probe_config *config, const struct counters *counters);
