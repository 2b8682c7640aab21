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

static const char marks[] = { TABLE_MARK_LEFT, TABLE_MARK_RIGHT, '\0' };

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

static void put_paragraph(const char *line, FILE *out)
{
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

static void put_cell(const char *text, size_t length, FILE *out)
{
	bool plain = true;

	for (; length && *text == ' '; length--)
		text++;
	for (size_t at = 0, word; at < length; at += word + 1) {
		word = MIN(strcspn(text + at, " "), length - at);
		plain &= is_plain_word(text + at, word);
	}
	if (plain)
		fwrite(text, 1, length, out);
	else
		put_code(text, length, true, out);
}

/* `line` begins with a mark. A table's heading decides how many columns it has. */
static void put_row(const char *line, size_t columns, FILE *out)
{
	for (size_t i = 0; i < columns; i++) {
		size_t length;

		line += *line != '\0';
		length = strcspn(line, marks);
		fputs(i ? " " : "| ", out);
		put_cell(line, length, out);
		fputs(" |", out);
		line += length;
	}
	fputc('\n', out);
}

/* Those of the widest line of the table that begins at `text`. */
static size_t count_columns(const char *text)
{
	size_t most = 0;

	for (size_t count = 0; *text && strncmp(text, "\n\n", 2) != 0; text++) {
		count = *text == '\n' ? 0 : count + (strchr(marks, *text) != NULL);
		most = MAX(most, count);
	}
	return most;
}

static void put_table(char **rest, FILE *out)
{
	size_t columns = count_columns(*rest);
	const char *line = strsep(rest, "\n");

	put_row(line, columns, out);
	for (size_t i = 0; i < columns; i++) {
		fputs(*line == TABLE_MARK_RIGHT ? "|--:" : "|:--", out);
		line += *line ? 1 + strcspn(line + 1, marks) : 0;
	}
	fputs("|\n", out);
	while ((line = strsep(rest, "\n")) && *line)
		put_row(line, columns, out);
	fputc('\n', out);
}

static void write_markdown(const struct printer *printer, const struct row_kind *kind,
			   const void *result)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	struct output draft = { .file = xcheck(open_memstream(&text, &size)), .document = true };
	struct printer inner = *printer;

	inner.output = &draft;
	kind->write_text(&inner, result);
	if (fclose(draft.file))
		mem_exhausted();
	for (char *rest = text; rest && *rest;) {
		if (*rest == '\n')
			rest++;
		else if (strchr(marks, *rest))
			put_table(&rest, printer->output->file);
		else
			put_paragraph(strsep(&rest, "\n"), printer->output->file);
	}
}

const struct format format_markdown = { .write = write_markdown };
