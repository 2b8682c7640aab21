/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Names come from targets and users, and may hold any bytes. The caller frees each result. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Valid UTF-8: each stray byte becomes U+FFFD. */
char *text_utf8(const char *text);

/* Safe on a terminal: control characters, direction marks and stray bytes become \xNN. */
char *text_printable(const char *text);
void text_put(FILE *out, const char *text);

enum text_quoting {
	QUOTE_JSON, /* a control character is \uNNNN */
	QUOTE_PROMETHEUS, /* which has no such escape, so the value holds the text \xNN */
};

/* Valid UTF-8 between double quotes, with no control character or direction mark left raw. */
char *text_quote(const char *text, enum text_quoting quoting);
bool text_has_control(const char *text);

/* The terminal columns that printable text takes. */
size_t text_width(const char *text);

/* Adds an item to a list in allocated text, which may be NULL, after `separator` unless it is. */
void text_append(char **list, const char *separator, const char *item);

bool text_is_glob(const char *text);

/* Finds the word that a misspelt one was meant to be. Offer every candidate, then read `best`. */
struct text_hint {
	const char *word;
	const char *best; /* NULL while nothing is near */
	size_t distance;
};

void text_hint_offer(struct text_hint *hint, const char *candidate);
