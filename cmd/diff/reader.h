/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads saved results: bpfprof's JSON, with or without intervals, and bpftool's. */
#pragma once

#include <json-c/json.h>
#include <stdio.h>

#include "diff/saved.h"

#define READER_MAX_BYTES (1ULL << 30)
#define READER_MAX_ROW_BYTES (16U << 20)
#define READER_MAX_ROWS 1000000
#define READER_MAX_RETURNS 1024 /* in a row */

/* Fills an empty `saved`, which borrows `name`. Clear it after a failure too. */
int reader_read(FILE *file, const char *name, struct saved *saved);

/*
 * Adds one row, from the array with the number `array`. Returns NULL, or what is wrong with the row
 * for the caller to free.
 */
char *reader_add_row(struct saved *saved, struct json_object *object, size_t array);
