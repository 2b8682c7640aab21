// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/table.h"

#include <math.h>
#include <sys/param.h>

#include "base/text.h"

#define GAP 2
#define BAR "########################################"
/* One very long name pushes the rest of its own line out, not that of every line. */
#define MAX_COLUMN_WIDTH 60

static struct digits group(bool grouped, const char *plain)
{
	struct digits digits = {};
	size_t sign = *plain == '-';
	size_t whole = sign + strspn(plain + sign, "0123456789");
	size_t length = 0;

	for (size_t i = 0; plain[i]; i++) {
		if (grouped && i > sign && i < whole && (whole - i) % 3 == 0)
			digits.text[length++] = ',';
		digits.text[length++] = plain[i];
	}
	return digits;
}

struct digits digits_real(bool grouped, double value, int decimals)
{
	char plain[32] = "-";

	if (isfinite(value))
		snprintf(plain, sizeof(plain), fabs(value) < 1e20 ? "%.*f" : "%.*e", decimals,
			 value + 0.0);
	return group(grouped, plain);
}

struct digits digits_time(double ns, int decimals)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct digits digits = { "-" };
	size_t unit = 0;

	if (!isfinite(ns))
		return digits;
	for (; fabs(ns) >= 999.5 && unit < ARRAY_SIZE(units) - 1; unit++) {
		ns /= 1000;
		decimals = 2;
	}
	if (fabs(ns) >= 9.995)
		decimals = MIN(decimals, fabs(ns) < 99.95);
	snprintf(digits.text, sizeof(digits.text), "%.32s %s",
		 digits_real(false, ns, decimals).text, units[unit]);
	return digits;
}

struct digits digits_cost(bool grouped, bool in_ns, double value, int decimals)
{
	return in_ns ? digits_time(value, decimals) : digits_real(grouped, value, decimals);
}

struct digits digits_count(bool grouped, __u64 value)
{
	char plain[32];

	snprintf(plain, sizeof(plain), "%llu", value);
	return group(grouped, plain);
}

static void PRINTF(3, 0) add_cell(struct table *table, bool right, const char *format, va_list list)
{
	AUTO_FREE char *text = xvasprintf(format, list);

	*vec_push(&table->cells) =
		(struct table_cell){ text_printable(text), table->column++, right, .value = NAN };
}

void table_left(struct table *table, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	add_cell(table, false, format, list);
	va_end(list);
}

void table_right(struct table *table, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	add_cell(table, true, format, list);
	va_end(list);
}

void table_heading(struct table *table, const char *titles)
{
	AUTO_FREE char *copy = xstrdup(titles);

	for (char *rest = copy, *title; (title = strsep(&rest, "|"));)
		(*title == '>' ? table_right : table_left)(table, "%s", title + (*title == '>'));
}

static struct table_cell *last_cell(struct table *table)
{
	return &table->cells.items[table->cells.count - 1];
}

void table_real(struct table *table, const struct output *output, double value, int decimals)
{
	table_cost(table, output, false, value, decimals);
}

void table_cost(struct table *table, const struct output *output, bool in_ns, double value,
		int decimals)
{
	table_right(table, "%s", digits_cost(output->terminal, in_ns, value, decimals).text);
	last_cell(table)->value = value;
}

void table_share(struct table *table, double share)
{
	table_right(table, "%s%s", digits_real(false, 100 * share, 1).text,
		    isfinite(share) ? "%" : "");
	last_cell(table)->value = share;
}

void table_count(struct table *table, const struct output *output, __u64 value)
{
	table_count_if(table, output, true, value);
}

void table_count_if(struct table *table, const struct output *output, bool known, __u64 value)
{
	table_right(table, "%s", known ? digits_count(output->terminal, value).text : "-");
	last_cell(table)->value = known ? (double)value : NAN;
}

void table_bar(struct table *table, double fraction)
{
	table_left(table, "%.*s", MAX((int)(fraction * (double)strlen(BAR)), 1), BAR);
	last_cell(table)->is_bar = true;
	last_cell(table)->value = fraction;
}

void table_set_subject(struct table *table, size_t subject, const char *whole_name)
{
	last_cell(table)->subject = subject;
	last_cell(table)->whole_name = whole_name;
}

void table_blanks(struct table *table, size_t count)
{
	while (count--)
		table_left(table, "%s", "");
}

void table_move_line(struct table *table, struct table *line)
{
	vec_for(cell, &line->cells)
		*vec_push(&table->cells) = *cell;
	table->column = line->column;
	vec_free(&line->cells);
}

void table_end_line(struct table *table)
{
	table->column = 0;
}

/* Returns the first cell of the next line. Blanks wait for text, so no line ends in them. */
static const struct table_cell *print_line(const struct table_cell *cell,
					   const struct table_cell *end, const size_t *widths,
					   FILE *out)
{
	size_t blanks = 0;

	do {
		size_t width = text_width(cell->text);
		size_t padding = MAX(widths[cell->column], width) - width;

		blanks += cell->right ? padding : 0;
		if (*cell->text) {
			fprintf(out, "%*s%s", (int)blanks, "", cell->text);
			blanks = 0;
		}
		blanks += GAP + (cell->right ? 0 : padding);
	} while (++cell < end && cell->column);
	return cell;
}

static void print_aligned(const struct table *table, const struct output *output)
{
	AUTO_FREE size_t *widths = xcalloc(table->cells.count, sizeof(*widths));
	bool bold = output->colour && !table->headless;

	vec_for(cell, &table->cells)
		widths[cell->column] =
			MAX(widths[cell->column], MIN(text_width(cell->text), MAX_COLUMN_WIDTH));
	for (const struct table_cell *cell = table->cells.items, *end = cell + table->cells.count;
	     cell < end; bold = false) {
		fputs(bold ? "\033[1m" : "", output->file);
		cell = print_line(cell, end, widths, output->file);
		fputs(bold ? "\033[0m\n" : "\n", output->file);
	}
}

void table_print(struct table *table, struct output *output)
{
	if (!table->cells.count)
		return;
	if (output->document)
		document_put_table(output->document, table);
	else
		print_aligned(table, output);
	table_clear(table);
}

void table_clear(struct table *table)
{
	vec_for(cell, &table->cells)
		free(cell->text);
	vec_free(&table->cells);
	table->column = 0;
}

struct digits digits_bytes(__u64 bytes)
{
	struct digits digits = { "-" };
	double size = (double)bytes / 1024;
	const char *unit = "KMGTPE";

	while (size >= 999.5) {
		size /= 1024;
		unit++;
	}
	if (bytes)
		snprintf(digits.text, sizeof(digits.text), "%.*f%c", size < 9.95, size, *unit);
	return digits;
}
