/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the screen shows, and what keys do to that. No I/O. */
#pragma once

#include "top/canvas.h"
#include "top/columns.h"
#include "top/detail.h"

/* Other keys are their bytes. */
enum ui_key {
	UI_ENTER = '\n',
	UI_ESCAPE = 0x1b,
	UI_BACKSPACE = 0x7f,
	UI_UP = 0x100,
	UI_DOWN,
	UI_LEFT,
	UI_RIGHT,
	UI_PAGE_UP,
	UI_PAGE_DOWN,
	UI_HOME,
	UI_END,
	UI_HELP,
};

/* What a key asks of the caller. */
enum ui_request {
	REQUEST_NONE,
	REQUEST_QUIT,
	REQUEST_OPEN, /* the selected program */
	REQUEST_CLOSE,
	REQUEST_SWITCH, /* between its stages and its single runs */
	REQUEST_RESTART,
};

struct cursor {
	long line;
	long first; /* on the screen */
	long page; /* lines on the screen */
};

struct ui {
	const struct model *model; /* the one that is shown */
	const struct model *other; /* of programs, if that is of owners, and the other way round */
	const char *host;
	__u64 interval_ns;
	const char *trouble; /* a failure to show, or NULL */

	struct order order;
	char filter[64];
	bool editing; /* the filter */
	bool hide_idle;
	bool hide_charts;
	bool help;
	struct entries shown;
	struct cursor cursor;
	__u32 selected_id; /* what the cursor follows; 0 while it stays on its line */

	const struct detail *detail; /* of the selected program, or NULL */
	struct cursor detail_cursor;
};

/* Filters and sorts. Call it whenever the model has changed. */
void ui_arrange(struct ui *ui);
enum ui_request ui_press(struct ui *ui, int key);
/* NULL if there is none. */
const struct entry *ui_selected(const struct ui *ui);
void ui_clear(struct ui *ui);

/* Keeps the cursor among `count` lines, and on a screen of `page`. */
void cursor_clamp(struct cursor *cursor, size_t count, long page);
