// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The page of one program. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "top/charts.h"
#include "top/draw.h"

#define METRIC_WIDTH 13
#define MAX_NAME_WIDTH 48
#define NOTE_LINES 3
#define MIN_HISTOGRAM_LINES 5

enum figure {
	FIGURE_RUNS,
	FIGURE_MEAN,
	FIGURE_SELF,
	FIGURE_MIN,
	FIGURE_P50,
	FIGURE_P90,
	FIGURE_P99,
	FIGURE_MAX,
	FIGURE_LOST,
	FIGURE_COUNT,
};

static const struct {
	const char *title;
	int width;
	int needs; /* the screen's width from which it is shown */
	int decimals;
} figures[FIGURE_COUNT] = {
	[FIGURE_RUNS] = { "RUNS", 9, 0, 0 },  [FIGURE_MEAN] = { "MEAN", 7, 0, 1 },
	[FIGURE_SELF] = { "SELF", 7, 76, 1 }, [FIGURE_MIN] = { "MIN", 6, 110, 0 },
	[FIGURE_P50] = { "P50", 6, 60, 0 },   [FIGURE_P90] = { "P90", 6, 110, 0 },
	[FIGURE_P99] = { "P99", 6, 60, 0 },   [FIGURE_MAX] = { "MAX", 7, 76, 0 },
	[FIGURE_LOST] = { "LOST", 7, 96, 0 },
};

static double known_if(bool known, double value)
{
	return known ? value : NAN;
}

static double lost_runs(const struct row *row)
{
	__u64 lost = 0;

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		lost += row->lost[loss];
	return (double)lost;
}

static double figure_of(const struct row *row, enum figure figure)
{
	const struct cost *cost = &row->per_run;
	const double values[FIGURE_COUNT] = {
		[FIGURE_RUNS] =
			known_if(row->has_runs && !row_is_per_entry_run(row), (double)row->run_cnt),
		[FIGURE_MEAN] = known_if(cost->has_mean, cost->mean),
		[FIGURE_SELF] = known_if(row->has_self, row->self_mean),
		[FIGURE_MIN] = known_if(cost->has_range, (double)cost->min),
		[FIGURE_P50] = known_if(cost->has_range, (double)cost->p50),
		[FIGURE_P90] = known_if(cost->has_range, (double)cost->p90),
		[FIGURE_P99] = known_if(cost->has_range, (double)cost->p99),
		[FIGURE_MAX] = known_if(cost->has_range, (double)cost->max),
		[FIGURE_LOST] = known_if(row->has_runs, lost_runs(row)),
	};

	return values[figure];
}

static int figure_width(const struct canvas *canvas, enum figure figure)
{
	if (canvas->width < figures[figure].needs)
		return 0;
	return figures[figure].width + (canvas->width >= 160 ? 5 : 1);
}

/* The heading, for a NULL row. */
static void draw_line(struct canvas *canvas, int y, enum style style, const struct row *row,
		      bool named)
{
	int x = canvas->width - METRIC_WIDTH;

	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
		x -= figure_width(canvas, figure);
	x = MIN(MAX(x, METRIC_WIDTH), MAX_NAME_WIDTH);
	canvas_fill_line(canvas, y, style);
	if (named)
		canvas_left(canvas, y, row && row->target->index ? 1 : 0, x - 2, style, "%s",
			    row ? row->target->name : "FUNCTION");
	canvas_left(canvas, y, x, METRIC_WIDTH, style, "%s%s", row ? row->metric->name : "METRIC",
		    row && !strcmp(row->metric->unit, "ns") ? " (ns)" : "");
	x += METRIC_WIDTH;
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		int width = figure_width(canvas, figure);
		struct digits digits = digits_fitted(row ? figure_of(row, figure) : NAN,
						     figures[figure].decimals, MAX(width - 1, 6));

		canvas_right(canvas, y, x, width, style, "%s",
			     row ? digits.text : figures[figure].title);
		x += width;
	}
}

static void draw_identity(const struct ui *ui, struct canvas *canvas, int y, const struct row *row)
{
	const struct target *target = ui->detail->targets.items[0];
	const struct entry *entry = ui_selected(ui);
	const struct owner *owner = entry ? &entry->target->attach_info->owner : NULL;
	int x = canvas_left(canvas, y, 0, canvas->width / 2, STYLE_BOLD, "%s", target->name);

	x += canvas_left(canvas, y, x, canvas->width, STYLE_PLAIN, "  id %u  %s", target->id,
			 target->type);
	if (row)
		x += canvas_left(canvas, y, x, canvas->width, STYLE_PLAIN, "  %s for %.0f s",
				 row->method, (double)ui->detail->report->duration_ns / NS_PER_S);
	if (owner && owner->known)
		x += canvas_left(canvas, y, x, canvas->width, STYLE_PLAIN, "  %s[%d]", owner->comm,
				 owner->pid);
	if (canvas->width - x >= (int)sizeof("  tag ") + (int)sizeof(target->tag))
		canvas_left(canvas, y, x, canvas->width, STYLE_FAINT, "  tag %s", target->tag);
}

static void take_lines(struct area *area, int lines)
{
	area->y += lines;
	area->height -= lines;
}

static void draw_note(struct canvas *canvas, struct area *area, const char *text)
{
	struct area room = { area->y, 0, MIN(area->height, NOTE_LINES), area->width };

	take_lines(area, canvas_wrap(canvas, room, STYLE_WARNING, text));
}

static void draw_notes(struct canvas *canvas, struct area *area, const struct report *report,
		       const struct row *row)
{
	if (row->error)
		draw_note(canvas, area, row->error);
	if (lost_runs(row) > 0 && !figure_width(canvas, FIGURE_LOST)) {
		AUTO_FREE char *text = xasprintf("%.0f runs could not be measured", lost_runs(row));

		draw_note(canvas, area, text);
	}
	vec_for(note, &row->notes)
		draw_note(canvas, area, note->text);
	vec_for(note, &report->notes)
		draw_note(canvas, area, note->text);
}

static void draw_distribution(struct canvas *canvas, struct area area, const struct row *row)
{
	if (area.height < 1 || row->error)
		return;
	if (!row->histogram.count) {
		canvas_left(canvas, area.y, 0, area.width, STYLE_FAINT, "%s",
			    row->measured_cnt
				    ? "No histogram: this method does not see single runs."
				    : "No histogram yet: it has not run.");
		return;
	}
	canvas_fill_line(canvas, area.y, STYLE_HEADING);
	canvas_left(canvas, area.y, 0, area.width, STYLE_HEADING, "Runs of %s by %s",
		    row->target->name, row->metric->name);
	take_lines(&area, 1);
	chart_histogram(canvas, area, row);
}

static void draw_stages(struct canvas *canvas, struct area area, const struct row *row)
{
	static const char *const titles[] = { "RUNS", "PER RUN", "PER ENTRY RUN" };
	const struct row_slices *stages = &row->by[BY_CALLEE];
	const int width = (int)sizeof("PER ENTRY RUN");
	int left = MIN(MAX(canvas->width - (int)ARRAY_SIZE(titles) * width, 1), MAX_NAME_WIDTH);

	canvas_fill_line(canvas, area.y, STYLE_HEADING);
	canvas_left(canvas, area.y, 0, left, STYLE_HEADING, "STAGE, by %s", row->metric->name);
	for (int i = 0; i < (int)ARRAY_SIZE(titles); i++)
		canvas_right(canvas, area.y, left + i * width, width, STYLE_HEADING, "%s",
			     titles[i]);
	for (int line = 1; line < area.height && line <= (int)stages->count; line++) {
		const struct row_slice *stage = &stages->items[line - 1];
		const double values[] = {
			known_if(stage->has_runs, (double)stage->run_cnt),
			known_if(stage->per_run.has_mean, stage->per_run.mean),
			known_if(stage->has_value && row->run_cnt,
				 (double)stage->value / (double)row->run_cnt),
		};

		canvas_left(canvas, area.y + line, 0, left, STYLE_PLAIN, "%s", stage->name);
		for (int i = 0; i < (int)ARRAY_SIZE(values); i++)
			canvas_right(canvas, area.y + line, left + i * width, width, STYLE_PLAIN,
				     "%s", digits_fitted(values[i], i != 0, width - 1).text);
	}
}

void draw_detail(struct ui *ui, struct canvas *canvas, struct area area)
{
	const struct report *report = ui->detail->report;
	struct cursor *cursor = &ui->detail_cursor;
	int lines;

	if (!report || !report->rows.count) {
		canvas_wrap(canvas, area, STYLE_WARNING,
			    ui->detail->error ?: "nothing was measured");
		return;
	}
	lines = MIN((int)report->rows.count,
		    MAX(area.height - 2 - MAX(MIN_HISTOGRAM_LINES, area.height / 2), 1));
	cursor_clamp(cursor, report->rows.count, lines);
	draw_identity(ui, canvas, area.y, &report->rows.items[cursor->line]);
	if (area.height < 2 + lines)
		return;
	draw_line(canvas, area.y + 1, STYLE_HEADING, NULL, true);
	for (int i = 0; i < lines; i++) {
		const struct row *row = &report->rows.items[cursor->first + i];

		draw_line(canvas, area.y + 2 + i,
			  cursor->first + i == cursor->line ? STYLE_SELECTED : STYLE_PLAIN, row,
			  !i || row->target != row[-1].target);
	}
	take_lines(&area, 2 + lines);
	if ((size_t)lines < report->rows.count && area.height > 0) {
		canvas_right(canvas, area.y, 0, area.width, STYLE_FAINT, "row %ld of %zu",
			     cursor->line + 1, report->rows.count);
		take_lines(&area, 1);
	}
	draw_notes(canvas, &area, report, &report->rows.items[cursor->line]);
	if (report->rows.items[cursor->line].by[BY_CALLEE].count && area.height > 1)
		draw_stages(canvas, area, &report->rows.items[cursor->line]);
	else
		draw_distribution(canvas, area, &report->rows.items[cursor->line]);
}
