// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sampled stacks, folded for flame-graph tools or drawn as a flame graph. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/annotation.h"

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
	location = site->line ? annotation_location(site->line) : NULL;
	name = text_printable(location ?: site->name);
	/* The format has no escapes for its two separators. */
	for (char *c = name; (c = strpbrk(c, "; "));)
		*c = '_';
	fprintf(out, "%s%s%s", follows ? ";" : "", name, site->kind == CALL_KERNEL ? "_[k]" : "");
	return true;
}

static void fold(const struct call_node *node, const struct stack *outer, FILE *out)
{
	struct stack stack = { node, outer };
	__u64 value = call_self(node).value;

	if (value && fold_stack(&stack, out))
		fprintf(out, " %llu\n", value);
	vec_for(child, &node->children)
		fold(child, &stack, out);
}

static void write_folded(const struct printer *printer,
			 const struct row_kind *kind __attribute__((unused)), const void *result)
{
	fold(&((const struct annotation *)result)->root, NULL, printer->output->file);
}

const struct format format_folded = { .write = write_folded, .lacks_notes = true };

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

/* A narrow frame shows only the start of its label, so the file's name waits for the tooltip. */
static char *label_of(const struct call_site *site, bool whole)
{
	AUTO_FREE char *location = site->line ? annotation_location(site->line) : NULL;

	if (location && site->line->text && whole)
		return xasprintf("%s: %s", location, site->line->text);
	if (location && site->line->text)
		return xasprintf("%u: %s", site->line->number, site->line->text);
	return xstrdup(location ?: site->name ?: "all");
}

static const char *const classes[] = {
	[CALL_ROOT] = "root",
	[CALL_FUNC] = "func",
	[CALL_LINE] = "line",
	[CALL_KERNEL] = "kernel",
};

/* A frame is an <svg> of its own, which cuts its label off at its edge at any width. */
static void draw(const struct annotation *annotation, const struct call_node *node, __u64 left,
		 int y, FILE *out)
{
	double share = 100 * annotation_share(annotation, node->total);

	if (is_shown(node)) {
		AUTO_FREE char *label = label_of(&node->site, false);
		AUTO_FREE char *tooltip = label_of(&node->site, true);

		fprintf(out, "<svg class=\"frame %s\" x=\"%.4f%%\" y=\"%d\" width=\"%.4f%%\" ",
			classes[node->site.kind],
			100 * annotation_share(annotation, (struct sample_sum){ .value = left }), y,
			share);
		fprintf(out, "height=\"%d\"><title>", ROW_HEIGHT);
		put_xml(out, tooltip);
		fprintf(out, "\n%.1f%%, %llu samples</title>", share, node->total.samples);
		fputs("<rect width=\"100%\" height=\"100%\"/><text x=\"4\" y=\"14\">", out);
		put_xml(out, label);
		fputs("</text></svg>\n", out);
		y -= ROW_HEIGHT;
	}
	vec_for(child, &node->children) {
		draw(annotation, child, left, y, out);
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

static void draw_legend(int y, FILE *out)
{
	static const struct {
		enum call_kind kind;
		const char *words;
	} keys[] = {
		{ CALL_FUNC, "BPF function" },
		{ CALL_LINE, "source line" },
		{ CALL_KERNEL, "kernel function" },
	};
	int x = 10;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++, x += 150)
		fprintf(out,
			"<g class=\"%s\"><rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\"/><text x=\"%d\" y=\"%d\">%s</text></g>\n",
			classes[keys[i].kind], x, y - 10, x + 18, y, keys[i].words);
	fprintf(out,
		"<text x=\"%d\" y=\"%d\">Click a frame to zoom; click 'all' to go back.</text>\n",
		x + 20, y);
}

static void draw_heading(const struct annotation *annotation, FILE *out)
{
	AUTO_FREE char *title =
		xasprintf("Where BPF programs spend their %s", annotation->metric->name);

	fputs("<title>", out);
	put_xml(out, title);
	fputs("</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
	fputs("<text class=\"heading\" x=\"10\" y=\"22\">", out);
	put_xml(out, title);
	fprintf(out, "</text>\n<text x=\"10\" y=\"42\">%llu samples in %.1f s on ",
		annotation->root.total.samples, (double)annotation->duration_ns / NS_PER_S);
	put_xml(out, annotation->machine.name);
	fputs(", Linux ", out);
	put_xml(out, annotation->machine.kernel);
	fputs("</text>\n", out);
}

static void write_svg(const struct printer *printer,
		      const struct row_kind *kind __attribute__((unused)), const void *result)
{
	const struct annotation *annotation = result;
	FILE *out = printer->output->file;
	int bottom = HEAD_HEIGHT + depth_of(&annotation->root) * ROW_HEIGHT;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%d\">\n",
		bottom + FOOT_HEIGHT);
	draw_heading(annotation, out);
	fputs(style, out);
	if (annotation->root.total.value)
		draw(annotation, &annotation->root, 0, bottom - ROW_HEIGHT, out);
	draw_legend(bottom + FOOT_HEIGHT - 12, out);
	fputs(script, out);
	fputs("</svg>\n", out);
}

const struct format format_svg = { .write = write_svg, .cumulative = true, .lacks_notes = true };
