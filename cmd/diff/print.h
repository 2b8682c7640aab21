/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Comparisons as text, JSON or CSV. */
#pragma once

#include "cli/args.h"
#include "host/output.h"
#include "diff/comparison.h"

/* In text, comparisons->warnings are left to the caller. */
void comparisons_print(const struct comparisons *comparisons, enum format_id format, bool pretty,
		       struct output *output);
