/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which of the programs that a pattern selects are tail callees of others among them. */
#pragma once

#include "bench/suite.h"

/* Sets `is_callee` in the entries. */
int suite_find_callees(struct suite *suite);
