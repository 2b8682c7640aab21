/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finding the owners and attachments of loaded programs. Nothing is logged. */
#pragma once

#include "target/prog/prog.h"

/*
 * Brings those of the targets' programs up to date. A program that is gone keeps what it had, and
 * so does one whose owner has ended. With `accumulate`, attachments that have come off stay too.
 */
void progs_locate(struct prog_scan *scan, struct target *const *targets, size_t count,
		  bool accumulate);
