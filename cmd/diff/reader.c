// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The arrays are walked here and json-c parses each row, because a tree of the whole file would
 * take ten times its size. That also lets rows stand alone or in nested arrays, as jq leaves them.
 */
#include "diff/reader.h"

#include <errno.h>

#include "format/json.h"

#define MAX_DEPTH 8

struct position {
	size_t line;
	size_t column;
};

struct reader {
	FILE *file;
	struct saved *saved;
	struct json_tokener *tokener;
	char buffer[1 << 16];
	size_t next;
	size_t end;
	size_t total; /* bytes read */
	int err; /* what ended the input early; logged */
	struct position position;
	size_t depth;
	size_t arrays; /* how many have begun */
	size_t rows;
};

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free)

static int fail_at(const struct reader *reader, struct position position, const char *what)
{
	if (reader->err)
		return reader->err;
	return log_err(-EINVAL, "%s: line %zu, column %zu: %s", reader->saved->name, position.line,
		       position.column, what);
}

static int fail_cut(const struct reader *reader)
{
	return fail_at(reader, reader->position,
		       "the file ends inside a result, so it was cut short; save it again");
}

/* Whether there is a byte at `next`. */
static bool fill(struct reader *reader)
{
	if (reader->next < reader->end || reader->err)
		return !reader->err;
	reader->next = 0;
	reader->end = fread(reader->buffer, 1, sizeof(reader->buffer), reader->file);
	reader->total += reader->end;
	if (ferror(reader->file))
		reader->err = log_err(-errno, "cannot read %s: %m", reader->saved->name);
	else if (reader->total > READER_MAX_BYTES)
		reader->err = log_err(-EFBIG, "%s is larger than the limit of %llu MiB; split it",
				      reader->saved->name, READER_MAX_BYTES >> 20);
	return reader->end && !reader->err;
}

static void advance(struct reader *reader, size_t count)
{
	while (count--) {
		if (reader->buffer[reader->next++] == '\n')
			reader->position = (struct position){ .line = reader->position.line + 1 };
		reader->position.column++;
	}
}

/* The next byte that means something, or EOF. Files that were joined each bring their BOM. */
static int peek(struct reader *reader)
{
	while (fill(reader)) {
		unsigned char c = reader->buffer[reader->next];

		if (!c || !strchr(reader->depth ? " \t\r\n" : " \t\r\n\xef\xbb\xbf", c))
			return c;
		advance(reader, 1);
	}
	return EOF;
}

static int parse_object(struct reader *reader, struct json_object **object)
{
	enum json_tokener_error error = json_tokener_continue;
	AUTO_FREE char *what = NULL;
	struct position start = reader->position;
	size_t size = 0;

	json_tokener_reset(reader->tokener);
	while (error == json_tokener_continue && size <= READER_MAX_ROW_BYTES) {
		size_t used;

		if (!fill(reader))
			return fail_cut(reader);
		*object = json_tokener_parse_ex(reader->tokener, reader->buffer + reader->next,
						(int)(reader->end - reader->next));
		error = json_tokener_get_error(reader->tokener);
		used = json_tokener_get_parse_end(reader->tokener);
		advance(reader, used);
		size += used;
	}
	if (*object)
		return 0;
	if (error == json_tokener_continue) {
		what = xasprintf(
			"the row is larger than the limit of %u MiB; save it without 'hist' and 'per_cpu'",
			READER_MAX_ROW_BYTES >> 20);
		return fail_at(reader, start, what);
	}
	what = xasprintf("this is not JSON (%s); save the result again",
			 json_tokener_error_desc(error));
	return fail_at(reader, reader->position, what);
}

static int read_row(struct reader *reader)
{
	AUTO_JSON struct json_object *object = NULL;
	AUTO_FREE char *wrong = NULL;
	struct position start = reader->position;
	int err = parse_object(reader, &object);

	if (err)
		return err;
	if (++reader->rows > READER_MAX_ROWS)
		wrong = xasprintf("more than the limit of %d rows; split the file",
				  READER_MAX_ROWS);
	else
		wrong = reader_add_row(reader->saved, object, reader->arrays);
	return wrong ? fail_at(reader, start, wrong) : 0;
}

static const char *describe_foreign(const struct reader *reader)
{
	static const struct {
		const char *start;
		const char *what;
	} kinds[] = {
		{ "\xff\xfe", "this is UTF-16; convert it with iconv -f UTF-16 -t UTF-8" },
		{ "\xfe\xff", "this is UTF-16; convert it with iconv -f UTF-16 -t UTF-8" },
		{ "\x1f\x8b", "this is compressed; unpack it, or pipe it in as '-'" },
		{ "\177ELF", "this is an ELF file; 'bpfprof prog bench' compares object files" },
		{ "schema,", "this is CSV; save the result as JSON, with -j" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t length = strlen(kinds[i].start);

		if (reader->end - reader->next >= length &&
		    !memcmp(reader->buffer + reader->next, kinds[i].start, length))
			return kinds[i].what;
	}
	if (reader->depth)
		return "a row ('{') should begin here; give a result that was saved with -j";
	return "this is not a JSON result; save one with -j -o FILE, which keeps other output out of it";
}

static int read_values(struct reader *reader)
{
	enum {
		OPENED,
		AFTER_VALUE,
		AFTER_COMMA
	} state = OPENED;
	int err = 0;

	for (int c; !err && (c = peek(reader)) != EOF;) {
		if (reader->depth && c == ']' && state != AFTER_COMMA) {
			reader->depth--;
			state = AFTER_VALUE;
		} else if (reader->depth && state == AFTER_VALUE) {
			if (c != ',')
				return fail_at(reader, reader->position,
					       "a ',' or ']' is missing; save the result again");
			state = AFTER_COMMA;
		} else if (c == '[' && reader->depth < MAX_DEPTH) {
			reader->depth++;
			reader->arrays++;
			state = OPENED;
		} else if (c == '{') {
			err = read_row(reader);
			state = AFTER_VALUE;
			continue;
		} else {
			return fail_at(reader, reader->position, describe_foreign(reader));
		}
		advance(reader, 1);
	}
	return err ?: reader->depth ? fail_cut(reader) : reader->err;
}

int reader_read(FILE *file, const char *name, struct saved *saved)
{
	AUTO(json_tokener_freep) struct json_tokener *tokener = xcheck(json_tokener_new());
	AUTO_FREE struct reader *reader = xcalloc(1, sizeof(*reader));
	int err;

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
	saved->name = name;
	reader->file = file;
	reader->saved = saved;
	reader->tokener = tokener;
	reader->position = (struct position){ 1, 1 };
	err = read_values(reader);
	if (!err && !reader->arrays && !reader->rows)
		return log_err(-ENODATA, "%s is empty; check that the run which wrote it succeeded",
			       name);
	return err;
}
