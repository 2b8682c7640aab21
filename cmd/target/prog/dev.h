/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The programs on a network interface. */
#pragma once

#include "target/prog/survey.h"

/* Adds its XDP, tc, tcx and netkit programs, and the freplace programs on those. Nothing is logged.
 */
int prog_dev_ids(struct prog_survey *survey, unsigned int ifindex, struct prog_ids *ids);
