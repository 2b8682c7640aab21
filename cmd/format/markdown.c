// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The format `markdown`: the text format, with its tables as GitHub's and each other line a
 * paragraph. Whatever is not a plain word or number goes in a code span. Backslashes would not do,
 * since GitHub makes links of mentions, issue numbers and addresses after it has removed them.
 */
#include <ctype.h>
#include <sys/param.h>

#include "format/format.h"
#include "format/table.h"

struct markdown {
	struct document document;
	FILE *out;
};

/* Letters and digits, with punctuation only at the ends or in a number. */
static bool is_plain_word(const char *word, size_t length)
{
	size_t first = 0;

	while (first < length && strchr("('+-", word[first]))
		first++;
	while (length > first && strchr(")'%,;:.", word[length - 1]))
		length--;
	for (size_t i = first; i < length; i++) {
		unsigned char before = i > first ? word[i - 1] : ' ';
		unsigned char after = i + 1 < length ? word[i + 1] : ' ';
		bool joins = strchr(".,", word[i])
				     ? isdigit(before) && isdigit(after)
				     : strchr("'-", word[i]) && isalpha(before) && isalpha(after);

		if (word[i] & 0x80 || !(isalnum((unsigned char)word[i]) || joins))
			return false;
	}
	return true;
}

static void put_code(const char *text, size_t length, bool in_table, FILE *out)
{
	size_t fence = 1;

	for (size_t i = 0; i < length; i++)
		fence = MAX(fence, strspn(text + i, "`") + 1);
	for (size_t i = 0; i < fence; i++)
		fputc('`', out);
	fputs(fence > 1 ? " " : "", out);
	for (size_t i = 0; i < length; i++) {
		/* Renderers disagree on whether a bar ends the cell after two backslashes. */
		if (text[i] == '|' && in_table)
			fputs(i && text[i - 1] == '\\' ? "\\x7c" : "\\|", out);
		else
			fputc(text[i], out);
	}
	fputs(fence > 1 ? " " : "", out);
	for (size_t i = 0; i < fence; i++)
		fputc('`', out);
}

/* The punctuation of the sentence stays outside the code span. */
static void put_word_as_code(const char *word, size_t length, FILE *out)
{
	size_t first = length > 1 && *word == '(';
	size_t end = length;

	while (end > first + 1 && strchr("),:;", word[end - 1]))
		end--;
	fwrite(word, 1, first, out);
	put_code(word + first, end - first, false, out);
	fwrite(word + end, 1, length - end, out);
}

static void put_paragraph(struct document *document, const char *line)
{
	FILE *out = ((struct markdown *)document)->out;
	size_t length;

	for (bool first = true; *(line += strspn(line, " ")); line += length, first = false) {
		bool plain;

		length = strcspn(line, " ");
		/* A sign, or a number with a point or a bracket, would begin a list. */
		plain = is_plain_word(line, length) && (!first || isalpha((unsigned char)*line) ||
							strspn(line, "0123456789") == length);
		fputs(first ? "" : " ", out);
		if (plain)
			fwrite(line, 1, length, out);
		else
			put_word_as_code(line, length, out);
	}
	fputs("\n\n", out);
}

static void put_cell(const char *text, FILE *out)
{
	size_t length = strlen(text += strspn(text, " "));
	bool plain = true;

	for (size_t at = 0, word; at < length; at += word + 1) {
		word = strcspn(text + at, " ");
		plain &= is_plain_word(text + at, word);
	}
	if (plain)
		fputs(text, out);
	else
		put_code(text, length, true, out);
}

/* Returns the first cell of the next row. */
static const struct table_cell *put_row(const struct table_cell *cell, const struct table_cell *end,
					size_t columns, FILE *out)
{
	for (size_t i = 0; i < columns; i++) {
		fputs(i ? " " : "| ", out);
		if (cell < end && cell->column == i)
			put_cell(cell++->text, out);
		fputs(" |", out);
	}
	fputc('\n', out);
	return cell;
}

static void put_table(struct document *document, const struct table *table)
{
	struct markdown *self = (struct markdown *)document;
	const struct table_cell *heading = table->cells.items;
	const struct table_cell *end = heading + table->cells.count;
	const struct table_cell *cell;
	size_t columns = 0;

	vec_for(each, &table->cells)
		columns = MAX(columns, each->column + 1);
	cell = put_row(heading, end, columns, self->out);
	for (size_t i = 0; i < columns; i++)
		fputs(heading + i < cell && heading[i].right ? "|--:" : "|:--", self->out);
	fputs("|\n", self->out);
	while (cell < end)
		cell = put_row(cell, end, columns, self->out);
	fputc('\n', self->out);
}

static void write_markdown(const struct printer *printer, const struct row_kind *kind,
			   const void *result)
{
	struct markdown self = { { put_paragraph, .put_table = put_table }, printer->output->file };
	struct printer inner = *printer;

	inner.output = document_open(&self.document);
	kind->write_text(&inner, result);
	document_close(&self.document);
}

const struct format format_markdown = { .write = write_markdown };
