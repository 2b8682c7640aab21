/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The terminal. Weak, since a build without ncurses leaves it out. */
#pragma once

#include "top/canvas.h"

#define SCREEN_NO_KEY (-1)
#define SCREEN_QUIT (-2)

/*
 * Takes over stdin and stdout, which are a terminal, and silences the log. False, in silence, if
 * the terminal cannot show a screen. It is given back however the process ends, SIGKILL apart.
 */
bool screen_open(bool colour) __attribute__((weak));
void screen_close(void) __attribute__((weak));

/* An empty canvas of the terminal's size. */
struct canvas screen_canvas(void) __attribute__((weak));
void screen_show(const struct canvas *canvas) __attribute__((weak));
/* The next key, as ui_press() takes it, or one of the two above. Never waits. */
int screen_key(void) __attribute__((weak));
