/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For `top` and `serve`: keeps the targets in step with the programs that the selectors match. */
#pragma once

#include "base/pace.h"
#include "engine/method_set.h"
#include "target/prog/scan.h"

struct engine;

enum presence {
	PRESENT,
	LEAVING, /* the next snapshot is its last */
	LEFT, /* but the snapshot before the present one still points at it */
};

struct followed {
	struct targets targets; /* just one */
	enum presence presence;
};

struct arrivals {
	bool begun;
	VEC(struct followed) progs;
	size_t count; /* of those that are present */
	/* The programs that match and are not followed, because there are too many. */
	size_t skipped;
	size_t refused; /* those that could not be opened at the last look */
	struct pace pace;
};

/* Begins with the programs that are loaded now, if any. */
int arrivals_begin(struct engine *engine);
/* Looks for programs that have come or gone. */
int arrivals_update(struct engine *engine);
/* After each snapshot: takes the probes off the programs that it was the last for. */
void arrivals_advance(struct engine *engine);
/* Clear the methods first. */
void arrivals_clear(struct arrivals *arrivals);
