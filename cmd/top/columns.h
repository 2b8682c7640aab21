/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The columns of the list of programs: their text, and the order that each gives. */
#pragma once

#include "format/table.h"
#include "top/model.h"

enum column_id {
	COLUMN_ID,
	COLUMN_TYPE,
	COLUMN_NAME,
	COLUMN_OWNER,
	COLUMN_PID,
	COLUMN_RATE,
	COLUMN_COST,
	COLUMN_SHARE,
	COLUMN_MEAN,
	COLUMN_RUNS,
	COLUMN_COUNT,
};

struct column {
	const char *title;
	int width; /* on the screen, at the least */
	int needs; /* the screen's width from which it is shown */
	bool descending; /* its natural order */
	int decimals;
	/* One of these two. */
	const char *(*text)(const struct entry *entry);
	double (*number)(const struct entry *entry);
};

extern const struct column columns[COLUMN_COUNT];

struct order {
	enum column_id column;
	bool reversed;
};

/* What has no value goes last in either direction. */
void entries_sort(struct entries *entries, struct order order);
/* Whether the id, type, name or owner holds `filter`, in any case. */
bool entry_matches(const struct entry *entry, const char *filter);

/* Grouped digits, or "12.3M" where those would be wider than `width`. "-" for NAN. */
struct digits digits_fitted(double value, int decimals, int width);
