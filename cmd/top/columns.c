// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/columns.h"

#include <math.h>

static double id_of(const struct entry *entry)
{
	return entry->id;
}

static const char *type_of(const struct entry *entry)
{
	return entry->target->type;
}

static const char *name_of(const struct entry *entry)
{
	return *entry->target->name ? entry->target->name : NULL;
}

static const char *owner_of(const struct entry *entry)
{
	return entry->owner_pid ? entry->owner : NULL;
}

static double pid_of(const struct entry *entry)
{
	return entry->owner_pid ? (double)entry->owner_pid : NAN;
}

static double rate_of(const struct entry *entry)
{
	return entry->stats[STAT_RATE];
}

static double cost_of(const struct entry *entry)
{
	return entry->stats[STAT_COST];
}

static double percent_of(const struct entry *entry)
{
	return 100 * entry->stats[STAT_SHARE];
}

static double mean_of(const struct entry *entry)
{
	return entry->timed_runs > 0 ? entry->time_ns / entry->timed_runs : NAN;
}

static double runs_of(const struct entry *entry)
{
	return entry->error && !entry->runs ? NAN : (double)entry->runs;
}

const struct column columns[COLUMN_COUNT] = {
	[COLUMN_ID] = { "ID", 3, 0, false, .number = id_of },
	[COLUMN_TYPE] = { "TYPE", 5, 60, false, .text = type_of },
	[COLUMN_NAME] = { "NAME", 12, 0, false, .text = name_of },
	[COLUMN_OWNER] = { "OWNER", 6, 76, false, .text = owner_of },
	[COLUMN_PID] = { "PID", 4, 120, false, .number = pid_of },
	[COLUMN_RATE] = { "RUNS/S", 9, 0, true, .number = rate_of },
	[COLUMN_COST] = { "NS/RUN", 8, 0, true, 1, .number = cost_of },
	[COLUMN_SHARE] = { "CPU%", 6, 0, true, 2, .number = percent_of },
	[COLUMN_MEAN] = { "AVG_NS", 8, 96, true, 1, .number = mean_of },
	[COLUMN_RUNS] = { "RUNS", 13, 110, true, .number = runs_of },
};

static int compare_by(const struct entry *a, const struct entry *b, struct order order)
{
	const struct column *column = &columns[order.column];
	bool a_blank = column->text ? !column->text(a) : isnan(column->number(a));
	bool b_blank = column->text ? !column->text(b) : isnan(column->number(b));
	int sign = column->descending != order.reversed ? -1 : 1;

	if (a_blank || b_blank)
		return a_blank - b_blank;
	return sign * (column->text ? COMPARE(strcmp(column->text(a), column->text(b)), 0)
				    : COMPARE(column->number(a), column->number(b)));
}

static int compare_entries(const void *left, const void *right, void *order)
{
	const struct entry *a = *(struct entry *const *)left;
	const struct entry *b = *(struct entry *const *)right;

	return compare_by(a, b, *(struct order *)order)
		       ?: compare_by(a, b, (struct order){ .column = COLUMN_RATE })
		       ?: COMPARE(a->id, b->id);
}

void entries_sort(struct entries *entries, struct order order)
{
	if (entries->count)
		qsort_r(entries->items, entries->count, sizeof(*entries->items), compare_entries,
			&order);
}

bool entry_matches(const struct entry *entry, const char *filter)
{
	for (const struct column *column = columns; column < columns + COLUMN_COUNT; column++) {
		if (column->text && strcasestr(column->text(entry) ?: "", filter))
			return true;
	}
	return strstr(digits_count(false, entry->id).text, filter) != NULL;
}

struct digits digits_fitted(double value, int decimals, int width)
{
	struct digits digits = digits_real(true, value, decimals);

	if ((int)strlen(digits.text) > width)
		digits = digits_real(true, value, 0);
	for (const char *unit = "kMGTPE"; *unit && (int)strlen(digits.text) > width; unit++) {
		value /= 1000;
		snprintf(digits.text, sizeof(digits.text), "%.1f%c", value, *unit);
	}
	return digits;
}
