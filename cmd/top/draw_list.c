// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The list of programs. */
#include <sys/param.h>

#include "base/text.h"
#include "top/charts.h"
#include "top/draw.h"

#define MAX_LABEL_WIDTH 16
#define NARROWEST_LABEL 9
#define MAX_NAME_WIDTH 64
#define NARROWEST_SPARK 12
#define WIDE_GAPS_FROM 180

struct layout {
	int x[COLUMN_COUNT];
	int width[COLUMN_COUNT]; /* 0 for a column that is not shown */
	int spark_x;
};

static bool is_identifier(enum column_id id)
{
	return id == COLUMN_ID || id == COLUMN_PID;
}

static char *cell_text(const struct entry *entry, enum column_id id)
{
	const struct column *column = &columns[id];

	if (column->text)
		return xasprintf("%s%s",
				 id == (entry->attached ? COLUMN_NAME : COLUMN_OWNER) &&
						 entry_warning(entry)
					 ? "*"
					 : "",
				 column->text(entry) ?: "-");
	if (is_identifier(id))
		return xstrdup(digits_real(false, column->number(entry), 0).text);
	return xstrdup(digits_fitted(column->number(entry), column->decimals, column->width).text);
}

/* From all programs, so that the columns stay where they are while the list scrolls. */
static int natural_width(const struct ui *ui, enum column_id id)
{
	int width = columns[id].width;

	if (!columns[id].text && !is_identifier(id))
		return width;
	vec_for(entry, &ui->model->entries) {
		AUTO_FREE char *text = cell_text(*entry, id);

		width = MAX(width, (int)text_width(text));
	}
	return MIN(width,
		   id == COLUMN_NAME || id == COLUMN_ATTACHED ? MAX_NAME_WIDTH : MAX_LABEL_WIDTH);
}

static void shrink(int *width, int least, int *excess)
{
	int cut = MAX(MIN(*excess, *width - least), 0);

	*width -= cut;
	*excess -= cut;
}

static struct layout lay_out(const struct ui *ui, int screen_width)
{
	bool owners = ui->model->of_owners;
	enum column_id label = owners ? COLUMN_OWNER : COLUMN_NAME;
	int gap = screen_width >= WIDE_GAPS_FROM ? 2 : 1;
	struct layout layout = {};
	int excess = -screen_width - gap;

	for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
		if (screen_width < columns[id].needs[owners] && id != ui->order.column)
			continue;
		layout.width[id] = natural_width(ui, id);
		excess += layout.width[id] + gap;
	}
	shrink(&layout.width[COLUMN_ATTACHED], 3 * MAX_LABEL_WIDTH / 2, &excess);
	shrink(&layout.width[COLUMN_NAME], 3 * MAX_LABEL_WIDTH / 2, &excess);
	shrink(&layout.width[COLUMN_OWNER], NARROWEST_LABEL, &excess);
	shrink(&layout.width[COLUMN_TYPE], NARROWEST_LABEL, &excess);
	shrink(&layout.width[COLUMN_ATTACHED], NARROWEST_LABEL, &excess);
	shrink(&layout.width[COLUMN_NAME], columns[COLUMN_TYPE].width, &excess);
	if (excess < 0 && -excess < NARROWEST_SPARK + gap)
		layout.width[label] -= excess;
	for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
		layout.x[id] = layout.spark_x;
		layout.spark_x += layout.width[id] ? layout.width[id] + gap : 0;
	}
	return layout;
}

static void put_cell(struct canvas *canvas, const struct layout *layout, int y, enum column_id id,
		     enum style style, const char *text)
{
	if (columns[id].text)
		canvas_left(canvas, y, layout->x[id], layout->width[id], style, "%s", text);
	else
		canvas_right(canvas, y, layout->x[id], layout->width[id], style, "%s", text);
}

static void draw_heading(const struct ui *ui, struct canvas *canvas, const struct layout *layout,
			 int y)
{
	static const char *const arrows[2][2] = { { "^", "v" }, { "\u25b2", "\u25bc" } };

	canvas_fill_line(canvas, y, STYLE_HEADING);
	for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
		bool descending = columns[id].descending != ui->order.reversed;
		AUTO_FREE char *title = xasprintf(
			"%s%s", columns[id].title,
			id == ui->order.column ? arrows[canvas->unicode][descending] : "");

		put_cell(canvas, layout, y, id, STYLE_HEADING, title);
	}
	canvas_left(canvas, y, layout->spark_x, canvas->width, STYLE_HEADING, "CPU HISTORY");
}

static void draw_entry(struct canvas *canvas, const struct layout *layout, int y,
		       const struct entry *entry, bool selected)
{
	enum style style = entry_is_idle(entry) ? STYLE_FAINT : STYLE_PLAIN;

	if (selected) {
		style = STYLE_SELECTED;
		canvas_left(canvas, y, 0, canvas->width, style, "%*s",
			    MIN(layout->spark_x - 1, canvas->width), "");
	}
	for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
		AUTO_FREE char *text = cell_text(entry, id);

		put_cell(canvas, layout, y, id, style, text);
	}
	if (layout->spark_x < canvas->width)
		chart_spark(canvas,
			    (struct area){ y, layout->spark_x, 1, canvas->width - layout->spark_x },
			    STYLE_CHART, entry);
}

void draw_list(struct ui *ui, struct canvas *canvas, struct area area)
{
	struct layout layout = lay_out(ui, area.width);
	const struct entry *selected = ui_selected(ui);
	const char *warning = selected ? entry_warning(selected) : NULL;
	int lines = area.height - 1;

	if (warning && lines > 3) {
		AUTO_FREE char *text = xasprintf("* %s", warning);
		int height = text_width(text) > (size_t)area.width ? 2 : 1;

		lines -= height;
		canvas_wrap(canvas, (struct area){ area.y + 1 + lines, 0, height, area.width },
			    STYLE_WARNING, text);
	}
	draw_heading(ui, canvas, &layout, area.y);
	cursor_clamp(&ui->cursor, ui->shown.count, lines);
	for (int i = 0; i < lines && ui->cursor.first + i < (long)ui->shown.count; i++) {
		const struct entry *entry = ui->shown.items[ui->cursor.first + i];

		draw_entry(canvas, &layout, area.y + 1 + i, entry, entry == selected);
	}
	if (!selected && lines > 0)
		canvas_left(
			canvas, area.y + 1, 0, area.width, STYLE_FAINT, "%s",
			ui->model->entries.count
				? "Every program is hidden: Esc clears the filter, and i shows idle ones."
				: "No program yet. Each appears here as it is loaded.");
}
