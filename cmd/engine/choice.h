/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The table of methods, and which of them measures which target. Nothing is attached or logged. */
#pragma once

#include "method/method.h"

/* Remembers which methods this machine allows. All zeroes is a new one. */
struct chooser {
	bool wants_samples; /* for a breakdown that statistics cannot give */
	bool needs_samples; /* no other method gives one of them */
	bool tried[METHOD_END];
	char *refusals[METHOD_END];
};

struct choice {
	const struct method_ops *method; /* NULL: the target cannot be measured */
	char *why; /* it is not the method that was wanted; owned */
};

/* `id` is not METHOD_AUTO. */
const struct method_ops *method_named(enum method_id id);
/* The wanted method if it measures that kind of target, and else the kind's own. */
const struct method_ops *method_for(const struct target_kind *kind, enum method_id wanted);
/* `wanted` is taken as it is, or not at all, unless it is METHOD_AUTO. */
struct choice choose_method(struct chooser *chooser, const struct target *target,
			    enum method_id wanted);
void chooser_clear(struct chooser *chooser);
