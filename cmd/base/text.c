// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "base/mem.h"

#define HINT_MAX_BYTES 64

/* The length of the character at `text`, or 0 where the bytes are not UTF-8. */
static size_t decode(const char *text, unsigned int *code)
{
	static const unsigned int least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length;

	*code = bytes[0];
	if (*code < 0x80)
		return 1;
	if (*code < 0xc0 || *code > 0xf4)
		return 0;
	length = 2 + (*code >= 0xe0) + (*code >= 0xf0);
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

char *text_utf8(const char *text)
{
	char *result = xcalloc(strlen(text) + 1, 3);
	char *end = result;

	while (*text) {
		unsigned int code;
		size_t length = decode(text, &code);

		end = length ? mempcpy(end, text, length) : stpcpy(end, "\xef\xbf\xbd");
		text += length ?: 1;
	}
	return result;
}

/* C0 and C1 controls, line separators, and the marks that change the direction of text. */
static bool is_control(unsigned int code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

bool text_has_control(const char *text)
{
	for (size_t length; *text; text += length ?: 1) {
		unsigned int code;

		length = decode(text, &code);
		if (length && is_control(code))
			return true;
	}
	return false;
}

char *text_quote(const char *text, enum text_quoting quoting)
{
	AUTO_FREE char *valid = text_utf8(text);
	char *result = xcalloc(strlen(valid) + 1, sizeof("\\u0000"));
	char *end = stpcpy(result, "\"");

	for (const char *at = valid; *at;) {
		unsigned int code;
		const char *next = at + decode(at, &code);

		if (code == '"' || code == '\\' || code == '\n') {
			end += sprintf(end, "\\%c", code == '\n' ? 'n' : *at);
		} else if (!is_control(code)) {
			end = mempcpy(end, at, next - at);
		} else if (quoting == QUOTE_JSON) {
			end += sprintf(end, "\\u%04x", code);
		} else {
			for (; at < next; at++)
				end += sprintf(end, "\\\\x%02x", (unsigned char)*at);
		}
		at = next;
	}
	*end = '"';
	return result;
}

/* Puts the printable form of the first character in `piece`, and returns the rest of the text. */
static const char *next_printable(const char *text, char piece[static 5])
{
	unsigned int code;
	size_t length = decode(text, &code);

	if (!length || is_control(code)) {
		snprintf(piece, 5, "\\x%02x", (unsigned char)*text);
		return text + 1;
	}
	*(char *)mempcpy(piece, text, length) = '\0';
	return text + length;
}

char *text_printable(const char *text)
{
	char *result = xcalloc(strlen(text) + 2, 4);

	for (char *end = result; *text; end += strlen(end))
		text = next_printable(text, end);
	return result;
}

void text_put(FILE *out, const char *text)
{
	char piece[5];

	while (*text) {
		text = next_printable(text, piece);
		fputs(piece, out);
	}
}

size_t text_width(const char *text)
{
	size_t width = 0;

	while (*text) {
		unsigned int code;
		size_t length = decode(text, &code);
		int columns = length ? wcwidth((wchar_t)code) : 1;

		width += columns < 0 ? 1 : (size_t)columns;
		text += length ?: 1;
	}
	return width;
}

void text_append(char **list, const char *separator, const char *item)
{
	AUTO_FREE char *earlier = *list;

	*list = earlier ? xasprintf("%s%s%s", earlier, separator, item) : xstrdup(item);
}

bool text_is_glob(const char *text)
{
	return strpbrk(text, "*?[") != NULL;
}

/* Edits that turn one word into the other; swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char cost[HINT_MAX_BYTES + 1][HINT_MAX_BYTES + 1] = { 0 };

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			int best;

			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			best = cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) !=
						     tolower((unsigned char)b[j - 1]));
			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void text_hint_offer(struct text_hint *hint, const char *candidate)
{
	size_t length = strlen(hint->word);
	size_t candidate_length = strlen(candidate);
	size_t distance;

	if (length > HINT_MAX_BYTES || candidate_length > HINT_MAX_BYTES)
		return;
	distance = edit_distance(hint->word, length, candidate, candidate_length);
	if (length >= 3 && !strncmp(hint->word, candidate, length))
		distance = MIN(distance, 1);
	if (distance > 1 + length / 4 || distance >= length)
		return;
	if (!hint->best || distance < hint->distance) {
		hint->best = candidate;
		hint->distance = distance;
	}
}
