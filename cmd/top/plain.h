/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `top` without a screen: each interval as text, JSON or CSV. */
#pragma once

#include "format/format.h"
#include "top/model.h"

extern const struct row_kind top_rows;

/* Writes and flushes the report that the model has just taken. */
int plain_write(struct printer *printer, const struct model *model, const struct report *report);
