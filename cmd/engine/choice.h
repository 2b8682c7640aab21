/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The table of methods, and which of them measures which target. Nothing is attached or logged. */
#pragma once

#include "method/method.h"

#define METHOD_COUNT 5

/* In the order in which they are attached. */
extern const struct method_ops *const method_table[METHOD_COUNT];

/* Remembers which methods this machine allows. All zeroes is a new one. */
struct chooser {
	bool wants_samples; /* for a breakdown that statistics cannot give */
	bool tried[METHOD_COUNT];
	char *refusals[METHOD_COUNT];
};

struct choice {
	const struct method_ops *method; /* NULL: the target cannot be measured */
	char *why; /* it is not the method that was wanted; owned */
};

/* The method that the keyword `method` names. For METHOD_AUTO, the one that is tried first. */
const struct method_ops *method_named(enum method_id id);
/* `wanted` is taken as it is, or not at all, unless it is METHOD_AUTO. */
struct choice choose_method(struct chooser *chooser, const struct target *target,
			    enum method_id wanted);
void chooser_clear(struct chooser *chooser);
