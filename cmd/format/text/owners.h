/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The table of `group owner`. */
#pragma once

#include "host/output.h"
#include "result/report.h"

/* The report must have rows. */
void owners_print(const struct report *report, struct output *output);
