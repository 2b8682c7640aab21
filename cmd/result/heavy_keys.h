/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which of a target's slices get an entry in its rows. */
#pragma once

#include "result/snapshot.h"

/*
 * A flag for each slice of now->by[by], for the caller to free: whether it is among the `limit`
 * keys that have had the largest share of the runs or of any metric since `before`.
 */
bool *heavy_keys(const struct series *before, const struct series *now, enum dimension by,
		 size_t limit);
/* Says that so many keys got their slices by a vote; see key_votes.h. */
void note_late_entries(struct series *series, enum dimension by, unsigned int winners);
