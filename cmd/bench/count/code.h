/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the runs of each block to the stages, and to the maps that helpers are called on. */
#pragma once

#include "bench/breakdown.h"
#include "bench/count/counted.h"
#include "bench/maps.h"
#include "base/names.h"

/* Fills in `where->code` from the totals of `where->runs`. `maps` are the plain program's. */
void code_add(const struct counted *counted, const struct bench_maps *maps, struct names *names,
	      enum exact_metric metric, struct breakdown *where);
