/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The drawings of `top`. */
#pragma once

#include "top/canvas.h"
#include "top/model.h"

/* The share of a CPU, the rate and the cost over time, side by side. */
void chart_history(struct canvas *canvas, struct area area, const struct entry *entry);
/* The share of a CPU over time, in one line. */
void chart_spark(struct canvas *canvas, struct area area, enum style style,
		 const struct entry *entry);
/* The row's histogram over a logarithmic axis. */
void chart_histogram(struct canvas *canvas, struct area area, const struct row *row);
