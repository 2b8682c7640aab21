/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the grammar and the formats know about each way of breaking a target's runs down. */
#pragma once

#include <stdbool.h>

#include "dimension.h"

struct dimension_spec {
	const char *keyword; /* also the row's field, and a part of the Prometheus names */
	const char *key; /* the field, column and label that hold an entry's key */
	const char *name_label; /* the Prometheus label for a key's name; NULL if keys have none */
	const char *heading; /* in text */
	bool needs_runs; /* only a method that sees single runs can give it */
	bool ranked; /* the most costly entry comes first, and not the lowest key */
	bool known_by_name; /* text shows an entry's name, and no number for its key */
	bool return_values; /* no key is reserved, and the type of program gives the names */
	bool of_calls; /* entries have a `type` and `calls`, and share the runs of their row */
	const char *only_for; /* what a command that refuses it says that it is for; or NULL */
};

extern const struct dimension_spec dimensions[DIMENSION_COUNT];

#define for_each_dimension(by) for (enum dimension by = 0; by < DIMENSION_COUNT; by++)
