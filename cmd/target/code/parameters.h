/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where a user function's parameters are at its entry, by DWARF and by the calling convention. */
#pragma once

#include "target/code/arg_places.h"
#include "target/code/source_types.h"

/* Whether a C function has another convention than the platform's, such as ms_abi or swiftcall. */
bool parameters_are_foreign(struct prototype *prototype, __u64 address);

/* With `is_clone`, the compiler has changed the function's arguments, so only DWARF can tell. */
struct parameters parameters_read(struct prototype *prototype, __u64 address,
				  enum convention convention, bool is_clone);
