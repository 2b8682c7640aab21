// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/charts.h"

#include <math.h>
#include <sys/param.h>

#include "result/histogram.h"
#include "top/columns.h"

#define GAP 2
#define NUMBER_WIDTH 7
#define TICK_SPACING 16
#define MAX_BAR_WIDTH 4

struct summary {
	double top;
	double mean;
};

static struct summary summarize(const double *values, int count)
{
	double top = NAN;
	double sum = 0;
	int known = 0;

	for (int i = 0; i < count; i++) {
		if (isnan(values[i]))
			continue;
		top = fmax(top, values[i]);
		sum += values[i];
		known++;
	}
	return (struct summary){ top, known ? sum / known : NAN };
}

static void chart_stat(struct canvas *canvas, struct area area, const struct entry *entry,
		       enum top_stat stat)
{
	static const struct {
		enum column_id column;
		double scale;
	} looks[STAT_CHARTED] = {
		[STAT_SHARE] = { COLUMN_SHARE, 100 },
		[STAT_RATE] = { COLUMN_RATE, 1 },
		[STAT_COST] = { COLUMN_COST, 1 },
	};
	const struct column *column = &columns[looks[stat].column];
	double scale = looks[stat].scale;
	AUTO_FREE double *values = xcalloc(area.width, sizeof(*values));
	struct summary summary;

	entry_history(entry, stat, values, area.width);
	summary = summarize(values, area.width);
	canvas_left(canvas, area.y, area.x, area.width, STYLE_BOLD, "%s %s", column->title,
		    digits_fitted(column->number(entry), column->decimals, column->width + 2).text);
	canvas_bars(canvas, (struct area){ area.y + 1, area.x, area.height - 2, area.width },
		    STYLE_CHART, values, summary.top);
	canvas_left(canvas, area.y + area.height - 1, area.x, area.width, STYLE_FAINT,
		    "max %s  avg %s",
		    digits_fitted(scale * summary.top, column->decimals, NUMBER_WIDTH).text,
		    digits_fitted(scale * summary.mean, column->decimals, NUMBER_WIDTH).text);
}

void chart_history(struct canvas *canvas, struct area area, const struct entry *entry)
{
	int width = (area.width - (STAT_CHARTED - 1) * GAP) / STAT_CHARTED;

	for (int stat = 0; stat < STAT_CHARTED && width > 0 && area.height > 2; stat++)
		chart_stat(
			canvas,
			(struct area){ area.y, area.x + stat * (width + GAP), area.height, width },
			entry, stat);
}

void chart_spark(struct canvas *canvas, struct area area, enum style style,
		 const struct entry *entry)
{
	AUTO_FREE double *values = xcalloc(area.width, sizeof(*values));

	entry_history(entry, STAT_SHARE, values, area.width);
	canvas_bars(canvas, area, style, values, summarize(values, area.width).top);
}

void chart_histogram(struct canvas *canvas, struct area area, const struct row *row)
{
	AUTO_FREE double *values = NULL;
	__u32 first;
	int count;
	int joined; /* buckets in a bar */
	int wide; /* columns of a bar */

	if (!row->histogram.count || area.height < 2 || area.width < 1)
		return;
	first = hist_bucket(row->histogram.items[0].upper);
	count = (int)(hist_bucket(row->histogram.items[row->histogram.count - 1].upper) - first +
		      1);
	joined = howmany(count, area.width);
	wide = MIN(area.width / howmany(count, joined), MAX_BAR_WIDTH);
	values = xcalloc(area.width, sizeof(*values));
	vec_for(bucket, &row->histogram) {
		int bar = (int)(hist_bucket(bucket->upper) - first) / joined;

		for (int i = 0; i < wide; i++)
			values[bar * wide + i] += (double)bucket->count;
	}
	canvas_bars(canvas, (struct area){ area.y, area.x, area.height - 1, area.width },
		    STYLE_CHART, values, summarize(values, area.width).top);
	for (int bar = 0; bar * joined < count && bar * wide + NUMBER_WIDTH <= area.width;
	     bar += howmany(TICK_SPACING, wide))
		canvas_left(canvas, area.y + area.height - 1, area.x + bar * wide, NUMBER_WIDTH + 1,
			    STYLE_FAINT, "|%s",
			    digits_fitted((double)hist_lower(first + bar * joined), 0, NUMBER_WIDTH)
				    .text);
}
