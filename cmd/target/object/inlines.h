/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The inlined functions of a BPF object, from its DWARF. */
#pragma once

#include "target/object/source.h"

/* Sets `inlined` in the spans, which must be in order. False if there is no DWARF to read. */
bool inlines_read(const struct bytes *image, struct names *names, struct object_source *source);
