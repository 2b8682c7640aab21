/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A histogram, drawn in text. */
#pragma once

#include "host/output.h"
#include "result/report.h"

/* Neighbouring buckets are joined so that the drawing fits a screen. */
void bars_print(const struct row *row, struct output *output);
