// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The format `html`: one file, in which page.js draws the text format's lines and tables and a
 * flame graph. Whatever comes from a target is only in the JSON, which page.js describes.
 */
#include <math.h>

#include "base/text.h"
#include "cli/grammar.h"
#include "format/flame.h"
#include "format/records.h"
#include "format/table.h"

#define EMBED(symbol, path)                                                                       \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(page_style, "cmd/format/html/page.css");
EMBED(page_script, "cmd/format/html/page.js");

struct page {
	struct document document;
	FILE *out;
	const char *comma; /* before the next item of the list that is open */
	const struct flame *flame;
	struct names labels;
	VEC(const char *) label_list; /* by their numbers */
};

/* "</script>" would end the element even inside a string, so no "<" is left as it is. */
static void put_string(FILE *out, const char *printable)
{
	AUTO_FREE char *quoted = text_quote(printable, QUOTE_JSON);

	for (char *rest = quoted; rest;) {
		fputs_unlocked(strsep(&rest, "<"), out);
		fputs_unlocked(rest ? "\\u003c" : "", out);
	}
}

static void put_name(FILE *out, const char *before, const char *name)
{
	AUTO_FREE char *printable = text_printable(name);

	fputs(before, out);
	put_string(out, printable);
}

static void open_block(struct page *self, const char *kind)
{
	fprintf(self->out, "%s{\"subject\":%zu,\"%s\":", self->comma, self->document.subject, kind);
	self->comma = ",\n";
}

static void put_line(struct document *document, const char *line)
{
	struct page *self = (struct page *)document;

	open_block(self, "line");
	put_string(self->out, line);
	fputc('}', self->out);
}

static void put_cell(FILE *out, const struct table_cell *cell)
{
	if (cell->is_bar) {
		fprintf(out, "{\"bar\":%.3f}", cell->value);
	} else if (cell->subject) {
		fprintf(out, "{\"subject\":%zu", cell->subject);
		put_name(out, ",\"text\":", cell->text);
		if (!strstr(cell->text, cell->whole_name))
			put_name(out, ",\"whole\":", cell->whole_name);
		fputc('}', out);
	} else if (isfinite(cell->value)) {
		fputc('[', out);
		put_string(out, cell->text);
		fprintf(out, ",%.9g]", cell->value);
	} else {
		put_string(out, cell->text);
	}
}

static void put_table(struct document *document, const struct table *table)
{
	struct page *self = (struct page *)document;
	const struct table_cell *first = table->cells.items;

	open_block(self, "table");
	vec_for(cell, &table->cells) {
		fputs(cell == first ? "[[" : cell->column ? "," : "],[", self->out);
		put_cell(self->out, cell);
	}
	fputs("]],\"right\":[", self->out);
	for (size_t i = 0; i < table->cells.count && first[i].column == i; i++)
		fprintf(self->out, "%s%d", i ? "," : "", first[i].right);
	fputs("]}", self->out);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the stacks, which their sources limit
static void put_frame(struct page *self, const struct call_node *node)
{
	if (flame_shows(node)) {
		AUTO_FREE char *label = flame_label(&node->site);
		size_t number = names_number(&self->labels, label);

		if (number == self->label_list.count)
			*vec_push(&self->label_list) = names_intern(&self->labels, label);
		fprintf(self->out, "%s[%zu,\"%s\",%llu,%llu",
			node->site.kind == CALL_ROOT ? "" : ",", number,
			flame_class(self->flame, node), node->total.value,
			self->flame->sampled	? node->total.samples
			: self->flame->compares ? node->total.old
						: node->calls);
	}
	vec_for(child, &node->children)
		put_frame(self, child);
	fputs(flame_shows(node) ? "]" : "", self->out);
}

static void put_key(void *context, const char *class, const char *words)
{
	struct page *self = context;

	fprintf(self->out, "%s[\"%s\",\"%s\"]", self->comma, class, words);
	self->comma = ",";
}

static void put_flame(struct page *self)
{
	AUTO(short_names_clear) struct short_names names = {};
	const struct flame *flame = self->flame;
	FILE *out = self->out;

	put_name(out, ",\n\"flame\":{\"title\":", flame->title);
	put_name(out, ",\"subtitle\":", flame->subtitle);
	put_name(out, ",\"unit\":", flame->metric->unit);
	fprintf(out, ",\"count\":\"%s\",\"legend\":[",
		flame->sampled	  ? "samples"
		: flame->compares ? "old"
				  : "calls");
	self->comma = "";
	flame_legend(flame, put_key, self);
	fputs("],\n\"root\":", out);
	put_frame(self, flame->root);
	flame_add_names(flame, &names);
	vec_for(label, &self->label_list) {
		const char *brief = short_names_get(&names, *label);

		put_name(out, label == self->label_list.items ? ",\n\"labels\":[[" : "],[", brief);
		if (strcmp(brief, *label) != 0)
			put_name(out, ",", *label);
	}
	fputs("]]}", out);
	vec_free(&self->label_list);
	names_clear(&self->labels);
}

static void write_page(const struct printer *printer, const struct row_kind *kind,
		       const void *result)
{
	AUTO_FREE char *command = command_name(&commands[printer->command]);
	FILE *out = printer->output->file;
	struct page self = {
		{ put_line, .put_table = put_table }, out, "", .flame = printer->flame
	};
	struct printer inner = { .output = document_open(&self.document) };

	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
		"<meta name=\"viewport\" content=\"width=device-width\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
		"<title>bpfprof %s</title>\n<style>\n%s</style>\n<h1>bpfprof %s</h1>\n"
		"<noscript>This page needs JavaScript.</noscript>\n"
		"<script type=\"application/json\" id=\"data\">{\"blocks\":[\n",
		command, page_style, command);
	inner.output->terminal = true;
	kind->write_text(&inner, result);
	document_close(&self.document);
	put_name(out, "],\n\"command\":", printer->command_line);
	if (self.flame && self.flame->root->total.value)
		put_flame(&self);
	fprintf(out, "}</script>\n<script>\n%s</script>\n</html>\n", page_script);
}

const struct format format_html = {
	.write = write_page, .records = &records_page, .cumulative = true, .is_page = true
};
