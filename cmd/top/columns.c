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
	const struct owner *owner = &entry->target->attach_info->owner;

	return owner->known || entry->target->kind->is_sum ? owner_name(owner) : NULL;
}

static double pid_of(const struct entry *entry)
{
	const struct owner *owner = &entry->target->attach_info->owner;

	return owner->known ? (double)owner->pid : NAN;
}

static double programs_of(const struct entry *entry)
{
	return entry->target->programs;
}

static double hook_of(const struct entry *entry)
{
	return entry->stats[STAT_HOOK];
}

static double whole_percent_of(const struct entry *entry)
{
	return 100 * entry->stats[STAT_SHARE_WITH_HOOK];
}

static double percent_alone_of(const struct entry *entry)
{
	return 100 * entry->stats[STAT_SHARE_ALONE];
}

static double kibibytes_of(const struct entry *entry)
{
	__u64 bytes = entry->target->attach_info->memory_bytes;

	return bytes ? (double)bytes / 1024 : NAN;
}

static const char *attached_of(const struct entry *entry)
{
	return entry->attached;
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
	[COLUMN_ID] = { "ID", 3, { 0, NEVER_SHOWN }, false, .number = id_of },
	[COLUMN_TYPE] = { "TYPE", 5, { 68, NEVER_SHOWN }, false, .text = type_of },
	[COLUMN_NAME] = { "NAME", 12, { 0, NEVER_SHOWN }, false, .text = name_of },
	[COLUMN_OWNER] = { "OWNER", 6, { 78, 0 }, false, .text = owner_of },
	[COLUMN_PID] = { "PID", 4, { 150, 56 }, false, .number = pid_of },
	[COLUMN_PROGRAMS] = { "PROGS", 6, { NEVER_SHOWN, 64 }, true, .number = programs_of },
	[COLUMN_RATE] = { "RUNS/S", 9, { 0, 0 }, true, .number = rate_of },
	[COLUMN_COST] = { "NS/RUN", 8, { 0, 80 }, true, 1, .number = cost_of },
	[COLUMN_HOOK] = { "HOOK_NS", 8, { 90, 90 }, true, 1, true, .number = hook_of },
	[COLUMN_SHARE] = { "CPU%", 6, { 0, 0 }, true, 2, .number = percent_of },
	[COLUMN_WHOLE_SHARE] = { "+HOOK%",
				 7,
				 { 0, 44 },
				 true,
				 2,
				 true,
				 .number = whole_percent_of },
	[COLUMN_ALONE] = { "ALONE%", 7, { NEVER_SHOWN, 0 }, true, 2, .number = percent_alone_of },
	[COLUMN_MEAN] = { "AVG_NS", 8, { 104, 104 }, true, 1, .number = mean_of },
	[COLUMN_RUNS] = { "RUNS", 13, { 136, 120 }, true, .number = runs_of },
	[COLUMN_MEMORY] = { "MEM_KB", 8, { 170, 72 }, true, 0, true, .number = kibibytes_of },
	[COLUMN_ATTACHED] = { "ATTACHED",
			      9,
			      { 120, NEVER_SHOWN },
			      false,
			      0,
			      true,
			      .text = attached_of },
};

static double rank_of(const struct entry *entry, enum column_id id)
{
	if (id == COLUMN_WHOLE_SHARE || id == COLUMN_ALONE)
		return entry_whole_share(entry, id == COLUMN_ALONE ? STAT_SHARE_ALONE
								   : STAT_SHARE_WITH_HOOK);
	return columns[id].number(entry);
}

static int compare_by(const struct entry *a, const struct entry *b, struct order order)
{
	const struct column *column = &columns[order.column];
	bool a_blank = column->text ? !column->text(a) : isnan(rank_of(a, order.column));
	bool b_blank = column->text ? !column->text(b) : isnan(rank_of(b, order.column));
	int sign = column->descending != order.reversed ? -1 : 1;

	if (a_blank || b_blank)
		return a_blank - b_blank;
	return sign * (column->text ? COMPARE(strcmp(column->text(a), column->text(b)), 0)
				    : COMPARE(rank_of(a, order.column), rank_of(b, order.column)));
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
	if (!strcmp(entry->target->attach_info->owner.pin_dir, filter))
		return true;
	for (const struct column *column = columns; column < columns + COLUMN_COUNT; column++) {
		if (column->text && strcasestr(column->text(entry) ?: "", filter))
			return true;
	}
	return strstr(digits_real(false, entry->target->id ? id_of(entry) : pid_of(entry), 0).text,
		      filter);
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
