/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `group owner`: from the rows of programs to those of the processes that own them. */
#pragma once

#include "result/report.h"

/* Adds a target and its rows for each owner, and for the programs that have none. */
void owners_add_rows(const struct report *programs, struct report *report);
