/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A screenful of text, laid out without a terminal. All text is escaped and clipped. */
#pragma once

#include "base/vec.h"

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_FAINT,
	STYLE_HEADING,
	STYLE_SELECTED,
	STYLE_WARNING,
	STYLE_CHART,
	STYLE_COUNT,
};

struct area {
	int y;
	int x;
	int height;
	int width;
};

struct piece {
	int y;
	int x;
	enum style style;
	char *text;
};

struct canvas {
	int height;
	int width;
	bool unicode; /* else only ASCII is drawn */
	VEC(struct piece) pieces; /* later ones cover earlier ones */
};

/* Text of at most `width` columns; a cut shows. Returns the columns taken. */
int canvas_left(struct canvas *canvas, int y, int x, int width, enum style style,
		const char *format, ...) PRINTF(6, 7);
/* The same, ending at column x + width. */
void canvas_right(struct canvas *canvas, int y, int x, int width, enum style style,
		  const char *format, ...) PRINTF(6, 7);
/* Breaks text at blanks to fill an area. Returns the lines taken. */
int canvas_wrap(struct canvas *canvas, struct area area, enum style style, const char *text);
void canvas_fill_line(struct canvas *canvas, int y, enum style style);
/* A bar for each of area.width values, where `top` fills the height. NAN leaves a gap. */
void canvas_bars(struct canvas *canvas, struct area area, enum style style, const double *values,
		 double top);
void canvas_clear(struct canvas *canvas);
