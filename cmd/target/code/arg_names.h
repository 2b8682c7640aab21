/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Arguments by name: from NAME.MEMBER... to the place that a probe reads, and to its type. */
#pragma once

#include "target/code/source_types.h"
#include "target/target.h"

/*
 * Fills in target->arg_places for each of `specs` that is a name, or says in a note why it has
 * none. A number, whose place must be there already, gets a note if it is not that parameter.
 */
void arg_names_place(const struct parameters *parameters, const struct arg_specs *specs,
		     struct target *target);
/*
 * The probes read an argument as one type for all targets, so a name without one gets that of the
 * first target that has it. Fails, logged, for a name that no target has.
 */
int arg_specs_settle(struct arg_specs *specs, const struct targets *targets);
