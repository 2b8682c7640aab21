/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which code of a file runs only as the tail of a selected function. A probe anywhere else outside
 * the selected functions would slow callers that nobody asked about.
 */
#pragma once

#include "target/code/extents.h"

/*
 * Whether the extent is selected, or nothing but jumps from such code lead to it. In doubt it is
 * not. Mark every selected extent before the first call, which may read the whole file.
 */
bool sharing_allows_probes(struct extents *extents, struct extent *extent);
/* Whether code calls it or takes its address. May read the whole file. */
bool sharing_is_called(struct extents *extents, struct extent *extent);
/* Whether code jumps to it, and nothing calls it or holds its address. May read the whole file. */
bool sharing_is_only_jumped_to(struct extents *extents, struct extent *extent);
