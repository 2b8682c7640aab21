/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How many programs, and whose, divide the cost of each hook. */
#pragma once

#include "target/prog/survey.h"
#include "target/whereabouts.h"

/* Fills in the owner and all sharers of all the machine's attachments, and reorders them. */
void sharers_count(struct attachments *all, struct prog_survey *survey);
