// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Stacks, folded for flame-graph tools or drawn as a flame graph. */
#include "format/flame.h"

#include <sys/param.h>

#include "base/text.h"
#include "format/records.h"

#define ROW_HEIGHT 20
#define HEAD_HEIGHT 56
#define FOOT_HEIGHT 36

/* The nodes on the way from the root to one of them. */
struct stack {
	const struct call_node *node;
	const struct stack *outer;
};

/* Code without line information is its function's own. */
static bool is_shown(const struct call_node *node)
{
	return node->site.kind != CALL_LINE || node->site.line->number;
}

/* Returns whether anything was printed. */
static bool fold_stack(const struct stack *stack, FILE *out)
{
	const struct call_site *site = &stack->node->site;
	AUTO_FREE char *location = NULL;
	AUTO_FREE char *name = NULL;
	bool follows;

	if (!stack->outer)
		return false;
	follows = fold_stack(stack->outer, out);
	if (!is_shown(stack->node))
		return follows;
	location = site->line ? source_line_location(site->line) : NULL;
	name = text_printable(location ?: site->name);
	/* The format has no escapes for its two separators. */
	for (char *c = name; (c = strpbrk(c, "; "));)
		*c = '_';
	fprintf(out, "%s%s%s", follows ? ";" : "", name, site->kind == CALL_KERNEL ? "_[k]" : "");
	return true;
}

/* A comparison has the old value before the new one, as flamegraph.pl takes them. */
static void fold(const struct flame *flame, const struct call_node *node, const struct stack *outer,
		 FILE *out)
{
	struct stack stack = { node, outer };
	struct sample_sum self = call_self(node);

	if ((self.value || self.old) && fold_stack(&stack, out)) {
		if (flame->compares)
			fprintf(out, " %llu", self.old);
		fprintf(out, " %llu\n", self.value);
	}
	vec_for(child, &node->children)
		fold(flame, child, &stack, out);
}

static void write_folded(const struct printer *printer,
			 const struct row_kind *kind __attribute__((unused)), const void *result)
{
	const struct flame *flame = result;

	fold(flame, flame->root, NULL, printer->output->file);
}

const struct format format_folded = { .write = write_folded,
				      .records = &records_flame,
				      .draws = true };

static void put_xml(FILE *out, const char *text)
{
	AUTO_FREE char *printable = text_printable(text);

	for (const char *c = printable; *c; c++) {
		/* U+FFFE and U+FFFF are valid UTF-8, but not XML. */
		if (!strncmp(c, "\xef\xbf\xbe", 3) || !strncmp(c, "\xef\xbf\xbf", 3)) {
			fputs("&#xfffd;", out);
			c += 2;
		} else if (strchr("<>&\"'", *c)) {
			fprintf(out, "&#%d;", *c);
		} else {
			fputc(*c, out);
		}
	}
}

static int depth_of(const struct call_node *node)
{
	int depth = 0;

	vec_for(child, &node->children) {
		int below = depth_of(child);

		depth = MAX(depth, below);
	}
	return depth + is_shown(node);
}

static char *label_of(const struct call_site *site)
{
	AUTO_FREE char *location = site->line ? source_line_location(site->line) : NULL;

	if (location && site->line->text)
		return xasprintf("%s: %s", location, site->line->text);
	return xstrdup(location ?: site->name ?: "all");
}

static const char *const classes[] = {
	[CALL_ROOT] = "root",
	[CALL_FUNC] = "func",
	[CALL_LINE] = "line",
	[CALL_KERNEL] = "kernel",
	[CALL_BLOCKED] = "blocked",
	[CALL_PREEMPTED] = "preempted",
};

static const char *class_of(const struct flame *flame, const struct call_node *node)
{
	if (!flame->compares)
		return classes[node->site.kind];
	if (node->total.value == node->total.old)
		return "same";
	return node->total.value > node->total.old ? "more" : "fewer";
}

static void put_amount(const struct flame *flame, struct sample_sum sum, FILE *out)
{
	if (flame->sampled)
		fprintf(out, "%llu samples", sum.samples);
	else if (flame->compares)
		fprintf(out, "%llu to %llu (%+lld)", sum.old, sum.value,
			(__s64)(sum.value - sum.old));
	else if (flame->calls_unit && !strcmp(flame->calls_unit, "ns"))
		fprintf(out, "%llu ns", sum.value);
	else
		fprintf(out, "%llu", sum.value);
}

/* A frame is an <svg> of its own, which cuts its label off at its edge at any width. */
static void draw(const struct flame *flame, const struct call_node *node, __u64 left, int y,
		 FILE *out)
{
	double all = (double)flame->root->total.value;
	double share = 100 * ((double)node->total.value / all);

	if (flame->compares && !node->total.value)
		return;
	if (is_shown(node)) {
		AUTO_FREE char *label = label_of(&node->site);

		fprintf(out, "<svg class=\"frame %s\" x=\"%.4f%%\" y=\"%d\" width=\"%.4f%%\" ",
			class_of(flame, node), 100 * ((double)left / all), y, share);
		fprintf(out, "height=\"%d\"><title>", ROW_HEIGHT);
		put_xml(out, label);
		fprintf(out, "\n%.1f%%, ", share);
		put_amount(flame, node->total, out);
		fputs("</title><rect width=\"100%\" height=\"100%\"/><text x=\"4\" y=\"14\">", out);
		put_xml(out, label);
		fputs("</text></svg>\n", out);
		y -= ROW_HEIGHT;
	}
	vec_for(child, &node->children) {
		draw(flame, child, left, y, out);
		left += child->total.value;
	}
}

static const char style[] = "<style>\n"
			    "text { font: 12px monospace; fill: #1a1a1a; }\n"
			    ".heading { font: bold 16px sans-serif; }\n"
			    ".frame { cursor: pointer; }\n"
			    ".frame rect { stroke: #fff; }\n"
			    ".frame:hover rect { filter: brightness(90%); }\n"
			    ".root rect { fill: #d9d9d9; }\n"
			    ".func rect { fill: #f4a261; }\n"
			    ".line rect { fill: #fbdd8e; }\n"
			    ".kernel rect { fill: #a5cbe8; }\n"
			    ".blocked rect { fill: #b8a9e0; }\n"
			    ".preempted rect { fill: #9fd6b0; }\n"
			    ".same rect { fill: #e4e4e4; }\n"
			    ".more rect { fill: #f1948a; }\n"
			    ".fewer rect { fill: #a5cbe8; }\n"
			    "</style>\n";

/* It holds nothing from the target, and the picture is whole without it. */
static const char script[] =
	"<script>\n"
	"const frames = [...document.querySelectorAll('.frame')].map(node => ({\n"
	"  node, x: parseFloat(node.getAttribute('x')), width: parseFloat(node.getAttribute('width'))\n"
	"}));\n"
	"function zoom(to) {\n"
	"  for (const frame of frames) {\n"
	"    const left = Math.max((frame.x - to.x) / to.width, 0);\n"
	"    const right = Math.min((frame.x + frame.width - to.x) / to.width, 1);\n"
	"    frame.node.setAttribute('x', 100 * left + '%');\n"
	"    frame.node.setAttribute('width', 100 * Math.max(right - left, 0) + '%');\n"
	"  }\n"
	"}\n"
	"for (const frame of frames) frame.node.onclick = () => zoom(frame);\n"
	"</script>\n";

static void draw_legend(const struct flame *flame, int y, FILE *out)
{
	static const struct key {
		const char *class;
		const char *words;
	} kinds[] = { { "func", "BPF function" },
		      { "line", "source line" },
		      { "kernel", "kernel function" } },
	  changes[] = { { "more", "more than before" },
			{ "fewer", "fewer" },
			{ "same", "as many" } },
	  callers[] = { { "func", "user function" }, { "kernel", "kernel function" } };
	const struct key *keys = flame->calls_unit ? callers : flame->compares ? changes : kinds;
	/* Only samples fall in the kernel's functions. */
	size_t count = flame->compares || flame->sampled ? 3 : 2;
	int x = 10;

	for (size_t i = 0; i < count; i++, x += 150)
		fprintf(out,
			"<g class=\"%s\"><rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\"/><text x=\"%d\" y=\"%d\">%s</text></g>\n",
			keys[i].class, x, y - 10, x + 18, y, keys[i].words);
	fprintf(out,
		"<text x=\"%d\" y=\"%d\">Click a frame to zoom; click 'all' to go back.</text>\n",
		x + 20, y);
}

static void draw_heading(const struct flame *flame, FILE *out)
{
	fputs("<title>", out);
	put_xml(out, flame->title);
	fputs("</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
	fputs("<text class=\"heading\" x=\"10\" y=\"22\">", out);
	put_xml(out, flame->title);
	fputs("</text>\n<text x=\"10\" y=\"42\">", out);
	put_xml(out, flame->subtitle);
	fputs("</text>\n", out);
}

static void write_svg(const struct printer *printer,
		      const struct row_kind *kind __attribute__((unused)), const void *result)
{
	const struct flame *flame = result;
	FILE *out = printer->output->file;
	int bottom = HEAD_HEIGHT + depth_of(flame->root) * ROW_HEIGHT;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%d\">\n",
		bottom + FOOT_HEIGHT);
	draw_heading(flame, out);
	fputs(style, out);
	if (flame->root->total.value)
		draw(flame, flame->root, 0, bottom - ROW_HEIGHT, out);
	draw_legend(flame, bottom + FOOT_HEIGHT - 12, out);
	fputs(script, out);
	fputs("</svg>\n", out);
}

const struct format format_svg = {
	.write = write_svg, .records = &records_flame, .cumulative = true, .draws = true
};
