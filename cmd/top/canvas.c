// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/canvas.h"

#include <math.h>
#include <sys/param.h>

#include "base/text.h"

#define BAR_STEPS 8

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

static void make_ascii(char *text)
{
	char *end = text;

	for (; *text; text++) {
		if (!continues_character(*text))
			*end++ = (char)(*text & 0x80 ? '?' : *text);
	}
	*end = '\0';
}

/* Printable text of at most `width` columns, for the caller to free. */
static char *fit(const struct canvas *canvas, const char *raw, int width)
{
	AUTO_FREE char *text = text_printable(raw);
	size_t length;

	if (!canvas->unicode)
		make_ascii(text);
	if (text_width(text) <= (size_t)width)
		return take_ptr(text);
	for (length = MIN(strlen(text), 4 * (size_t)width); length; length--) {
		if (continues_character(text[length]))
			continue;
		text[length] = '\0';
		if (text_width(text) < (size_t)width)
			break;
	}
	return xasprintf("%.*s%s", (int)length, text, canvas->unicode ? "\u2026" : "~");
}

static int PRINTF(5, 0) put(struct canvas *canvas, struct area line, bool right, enum style style,
			    const char *format, va_list list)
{
	int width = MIN(line.width, canvas->width - line.x);
	AUTO_FREE char *raw = NULL;
	char *text;
	int taken;

	if (line.y < 0 || line.y >= canvas->height || line.x < 0 || width <= 0)
		return 0;
	raw = xvasprintf(format, list);
	text = fit(canvas, raw, width);
	taken = (int)text_width(text);
	*vec_push(&canvas->pieces) =
		(struct piece){ line.y, line.x + (right ? width - taken : 0), style, text };
	return taken;
}

int canvas_left(struct canvas *canvas, int y, int x, int width, enum style style,
		const char *format, ...)
{
	va_list list;
	int taken;

	va_start(list, format);
	taken = put(canvas, (struct area){ y, x, 1, width }, false, style, format, list);
	va_end(list);
	return taken;
}

void canvas_right(struct canvas *canvas, int y, int x, int width, enum style style,
		  const char *format, ...)
{
	va_list list;

	va_start(list, format);
	put(canvas, (struct area){ y, x, 1, width }, true, style, format, list);
	va_end(list);
}

int canvas_wrap(struct canvas *canvas, struct area area, enum style style, const char *text)
{
	int lines = 0;

	while (*text && lines < area.height && area.width > 0) {
		int length = (int)strlen(text);
		const char *blank = length > area.width && lines + 1 < area.height
					    ? memrchr(text, ' ', area.width + 1)
					    : NULL;

		length = blank ? (int)(blank - text) : length;
		canvas_left(canvas, area.y + lines++, area.x, area.width, style, "%.*s", length,
			    text);
		text += length + (blank != NULL);
	}
	return lines;
}

void canvas_fill_line(struct canvas *canvas, int y, enum style style)
{
	canvas_left(canvas, y, 0, canvas->width, style, "%*s", canvas->width, "");
}

void canvas_bars(struct canvas *canvas, struct area area, enum style style, const double *values,
		 double top)
{
	static const char *const blocks[][BAR_STEPS + 1] = {
		{ " ", "_", ".", ".", "-", "-", "=", "=", "#" },
		{ " ", "\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587",
		  "\u2588" },
	};
	AUTO_FREE char *line = xcalloc(MAX(area.width, 0) + 1, sizeof("\u2588"));

	for (int level = 0; level < area.height; level++) {
		char *end = line;

		for (int i = 0; i < area.width; i++) {
			/* Whatever is above zero shows. */
			double steps =
				values[i] > 0 && top > 0
					? fmax(round(values[i] / top * area.height * BAR_STEPS), 1)
					: 0;

			steps = fmin(fmax(steps - level * BAR_STEPS, 0), BAR_STEPS);
			end = stpcpy(end, blocks[canvas->unicode][(int)steps]);
		}
		canvas_left(canvas, area.y + area.height - 1 - level, area.x, area.width, style,
			    "%s", line);
	}
}

void canvas_clear(struct canvas *canvas)
{
	vec_for(piece, &canvas->pieces)
		free(piece->text);
	vec_free(&canvas->pieces);
}
