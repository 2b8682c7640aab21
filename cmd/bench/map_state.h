/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts back what runs have changed in the maps, which is far cheaper than a load and `setup`. */
#pragma once

#include "bench/maps.h"

enum maps_change {
	MAPS_UNCHANGED,
	MAPS_VALUES_CHANGED,
	MAPS_KEYS_CHANGED,
};

/* Whether a run can leave something for a later run to find. */
bool maps_hold_state(const struct bench_maps *maps);
/* Copies the maps that a program may write to. One that cannot be copied sets `has_unsaved`. */
void maps_save(struct bench_maps *maps);
/* After a whole pass: what it has changed. The copies of the other maps are dropped. */
enum maps_change maps_compare(struct bench_maps *maps);
/* Gives another load of the object what those maps hold that maps_compare() found changed. */
int maps_copy_changed(const struct bench_maps *from, const struct bench_maps *to);
/* After a whole pass. */
int maps_restore(struct bench_maps *maps);
