/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the BINARY of a selector to the file. */
#pragma once

#include "target/func/func.h"

int locate_binary(const struct func_query *query, const struct func_selector *selector,
		  struct binary **out);
