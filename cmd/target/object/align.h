/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds the line records of a loaded function in its object. The verifier moves instructions and
 * removes dead code, but the records that remain keep their order.
 */
#pragma once

#include "target/object/source.h"

struct aligned_record {
	struct line_record record;
	const struct inline_frame *inlined; /* as far as it is certain, from the outside inwards */
	const char *function; /* the innermost of them, which is always certain; or NULL */
};

/* Fills in what follows `record`. False if no function of that name has such records. */
bool source_align(const struct object_source *source, const char *function,
		  struct aligned_record *records, size_t count);
