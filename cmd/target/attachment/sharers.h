/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How many programs, and whose, divide the cost of each hook. */
#pragma once

#include "target/prog/scan.h"
#include "target/attach_info.h"

/* Fills in the owner and all sharers of all the machine's attachments, and reorders them. */
void sharers_count(struct attachments *all, struct prog_scan *scan);
