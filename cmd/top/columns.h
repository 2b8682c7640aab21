/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The columns of the list of programs: their text, and the order that each gives. */
#pragma once

#include <limits.h>

#include "format/table.h"
#include "top/model.h"

/* In their order on the screen. */
enum column_id {
	COLUMN_ID,
	COLUMN_TYPE,
	COLUMN_NAME,
	COLUMN_OWNER,
	COLUMN_PID,
	COLUMN_PROGRAMS,
	COLUMN_RATE,
	COLUMN_COST,
	COLUMN_HOOK,
	COLUMN_SHARE,
	COLUMN_WHOLE_SHARE,
	COLUMN_ALONE,
	COLUMN_MEAN,
	COLUMN_RUNS,
	COLUMN_MEMORY,
	COLUMN_ATTACHED,
	COLUMN_COUNT,
};

/* In place of a width, for a column that one of the two lists does not have. */
#define NEVER_SHOWN INT_MAX

struct column {
	const char *title;
	int width; /* on the screen, at the least */
	int needs[2]; /* the screen's width from which it is shown, for programs and for owners */
	bool descending; /* its natural order */
	int decimals;
	bool late; /* in plain rows it follows the others, which so keep their places */
	/* One of these two. */
	const char *(*text)(const struct entry *entry);
	double (*number)(const struct entry *entry);
};

extern const struct column columns[COLUMN_COUNT];

struct order {
	enum column_id column;
	bool reversed;
};

static inline struct order default_order(bool of_owners)
{
	return (struct order){ .column = of_owners ? COLUMN_ALONE : COLUMN_WHOLE_SHARE };
}

/* What has no value goes last in either direction. */
void entries_sort(struct entries *entries, struct order order);
/* Whether the id, type, name, owner or attachment holds `filter`, in any case. */
bool entry_matches(const struct entry *entry, const char *filter);

/* Grouped digits, or "12.3M" where those would be wider than `width`. "-" for NAN. */
struct digits digits_fitted(double value, int decimals, int width);
