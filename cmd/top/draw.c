// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/draw.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "top/charts.h"

#define CHARTS_FROM_HEIGHT 20
#define TALLEST_CHARTS 14
#define KEY_WIDTH 22

static const struct {
	const char *keys;
	const char *meaning;
} help[] = {
	{ "Up Down  k j", "select; also PgUp, PgDn, Home and End" },
	{ "Enter", "open the program: subprograms, counters, histogram" },
	{ "o", "by owner, or by program; Enter lists an owner's" },
	{ "Left Right  < >  s", "sort by another column" },
	{ "r", "reverse the order" },
	{ "/  f", "filter by id, type, name, owner or hook; Esc clears" },
	{ "i", "hide or show idle programs" },
	{ "t", "hide or show the graphs over time" },
	{ "c", "in an open program: begin its figures anew" },
	{ "s", "in an open chain of tail calls: its stages, or its histogram" },
	{ "q", "close the open program, or quit" },
	{ "", "" },
	{ "OWNER, PID", "a process that holds the program, its link or its maps" },
	{ "RUNS/S", "runs a second, in the latest interval" },
	{ "NS/RUN", "time of a run beyond that of an empty program" },
	{ "CPU%", "the two multiplied; 100 is one whole CPU" },
	{ "HOOK_NS", "an estimate of what it takes to reach the program" },
	{ "+HOOK%", "CPU% with that; it gives the order" },
	{ "MEM_KB", "the kernel's memory for the program and its maps" },
	{ "AVG_NS, RUNS", "since top began" },
	{ "-", "not measured" },
	{ "*", "the figures need a note, shown while it is selected" },
};

static void draw_help(struct canvas *canvas, struct area area)
{
	for (int i = 0; i < (int)ARRAY_SIZE(help) && i + 1 < area.height; i++) {
		canvas_left(canvas, area.y + 1 + i, 2, KEY_WIDTH, STYLE_BOLD, "%s", help[i].keys);
		canvas_left(canvas, area.y + 1 + i, 2 + KEY_WIDTH, area.width, STYLE_PLAIN, "%s",
			    help[i].meaning);
	}
}

static void draw_title(const struct ui *ui, struct canvas *canvas)
{
	size_t count = ui->model->entries.count;
	AUTO_FREE char *part =
		ui->shown.count == count ? NULL : xasprintf("%zu of ", ui->shown.count);
	int x = canvas_left(canvas, 0, 0, canvas->width, STYLE_BOLD, "bpfprof top");

	x += canvas_left(canvas, 0, x, canvas->width, STYLE_PLAIN,
			 "  %s%zu %s%s  %s runs/s  %s%% of a CPU  ", part ?: "", count,
			 ui->model->of_owners ? "owner" : "program", count == 1 ? "" : "s",
			 digits_fitted(model_total(ui->model, STAT_RATE), 0, 11).text,
			 digits_fitted(100 * fmax(model_total_with_hooks(ui->model),
						  model_total(ui->model, STAT_SHARE)),
				       2, 8)
				 .text);
	canvas_right(canvas, 0, x, canvas->width, STYLE_FAINT, "every %g s  %s",
		     (double)ui->interval_ns / NS_PER_S, ui->host);
}

static void draw_keys(const struct ui *ui, struct canvas *canvas)
{
	const char *keys =
		ui->model->of_owners
			? "Enter open  o programs  < > sort  r reverse  / filter  i idle  ? help  q quit"
			: "Enter open  o owners  < > sort  r reverse  / filter  i idle  ? help  q quit";
	int y = canvas->height - 1;
	int x = 0;

	if (ui->help)
		keys = "Any key returns";
	else if (ui->detail)
		keys = "Up Down choose a histogram  c clear  t graphs  ? help  q back";
	else if (ui->editing)
		keys = "Enter keep  Esc clear";
	if (!ui->help && !ui->detail && (ui->editing || *ui->filter))
		x = canvas_left(canvas, y, 0, canvas->width, STYLE_BOLD, "filter: %s%s  ",
				ui->filter, ui->editing ? "_" : "");
	if (ui->trouble && !ui->editing)
		canvas_left(canvas, y, x, canvas->width, STYLE_WARNING, "%s", ui->trouble);
	else
		canvas_left(canvas, y, x, canvas->width, STYLE_FAINT, "%s", keys);
}

/* Takes its lines from the bottom of `body`. */
static void draw_charts(const struct ui *ui, struct canvas *canvas, struct area *body)
{
	const struct entry *entry = ui_selected(ui);
	int height = MIN(canvas->height / (ui->detail ? 4 : 3), TALLEST_CHARTS);
	int y = body->y + body->height - height;

	if (!entry || ui->hide_charts || canvas->height < CHARTS_FROM_HEIGHT)
		return;
	body->height -= height;
	canvas_fill_line(canvas, y, STYLE_HEADING);
	if (entry->attached)
		canvas_left(canvas, y, 0, canvas->width, STYLE_HEADING,
			    "History of %s (id %u)  attached: %s", entry->target->name, entry->id,
			    entry->attached);
	else
		canvas_left(canvas, y, 0, canvas->width, STYLE_HEADING, "History of %s  %s",
			    entry->target->name, entry->target->attach_info->owner.cgroup ?: "");
	chart_history(canvas, (struct area){ y + 1, 0, height - 1, canvas->width }, entry);
}

void draw(struct ui *ui, struct canvas *canvas)
{
	struct area body = { 1, 0, canvas->height - 2, canvas->width };

	draw_title(ui, canvas);
	if (body.height < 1)
		return;
	if (ui->help) {
		draw_help(canvas, body);
	} else {
		draw_charts(ui, canvas, &body);
		(ui->detail ? draw_detail : draw_list)(ui, canvas, body);
	}
	draw_keys(ui, canvas);
}
