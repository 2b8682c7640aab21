/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds what leads to a range of code, without decoding the file. Any bytes that could be a
 * displacement into the range are a candidate, and only the functions that hold one are decoded.
 */
#pragma once

#include "target/code/extents.h"

struct reference_scan {
	__u64 low;
	__u64 high;
	/* Whether a candidate is worth decoding. Its address may be any in the instruction. */
	bool (*wants)(void *context, const struct insn *guess);
	/*
	 * `insn` has a `target` or a `ref`. `source` holds it, or is NULL where the bytes cannot be
	 * decoded with certainty, and may be no instruction at all.
	 */
	void (*found)(void *context, const struct insn *insn, struct extent *source);
	/* For each aligned word of the loaded segments whose value is in the range. May be NULL. */
	void (*found_pointer)(void *context, __u64 to);
	/* Asked now and then: whether the rest of the file can be skipped. May be NULL. */
	bool (*is_done)(void *context);
	void *context;
};

/* False if the file cannot be read. */
bool references_scan(struct extents *extents, const struct reference_scan *scan);
