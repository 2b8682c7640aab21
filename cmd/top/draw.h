/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The pages of `top`, on a canvas of any size. */
#pragma once

#include "top/ui.h"

/* Also scrolls, so that the cursor is in view. */
void draw(struct ui *ui, struct canvas *canvas);

/* What draw() is made of. */
void draw_list(struct ui *ui, struct canvas *canvas, struct area area);
void draw_detail(struct ui *ui, struct canvas *canvas, struct area area);
