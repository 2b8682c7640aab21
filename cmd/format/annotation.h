/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The formats of `prog annotate`. */
#pragma once

#include "format/format.h"
#include "result/annotation.h"

extern const struct row_kind annotation_rows; /* of a struct annotation */

/* Writes the annotation and flushes it. */
int annotation_write(struct printer *printer, const struct annotation *annotation);
