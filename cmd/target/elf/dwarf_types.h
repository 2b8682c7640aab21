/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The types of parameters and members, from DWARF. */
#pragma once

#include "target/code/source_types.h"

/* The type of an entry that has one. It lasts as long as the debug information is open. */
struct source_type dwarf_type_of(Dwarf_Die *die);
