/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What follows the figures of a text report: probe cost, losses, gaps and notes. */
#pragma once

#include "format/short_names.h"
#include "host/output.h"
#include "result/report.h"

void footer_print(const struct report *report, struct short_names *names, struct output *output);
