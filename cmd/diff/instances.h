/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Pairing the instances of generic functions across two builds. */
#pragma once

#include "diff/saved.h"

/*
 * What tells instances apart, such as Rust's hash, can change with the build. Where the results
 * have no instance of a function in common, this cuts that off the names, so that each side's
 * instances are summed and compared, and a regression does not pass as "added" and "removed".
 */
void instances_pool_unmatched(struct saved *old, struct saved *new);
