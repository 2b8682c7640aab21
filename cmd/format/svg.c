// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The format `svg`: a flame graph. */
#include <sys/param.h>

#include "base/text.h"
#include "format/flame.h"
#include "format/records.h"
#include "format/table.h"

#define ROW_HEIGHT 20
#define HEAD_HEIGHT 56
#define FOOT_HEIGHT 36
/* A narrower frame, in percent, is under a pixel even after a zoom into a tenth of the picture. */
#define MIN_WIDTH 0.005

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

struct picture {
	const struct flame *flame;
	struct short_names names;
	FILE *out;
	int x; /* of the legend's next entry */
	int y;
};

static double percent_of(const struct flame *flame, __u64 value)
{
	return 100 * ((double)value / (double)flame->root->total.value);
}

static int depth_of(const struct flame *flame, const struct call_node *node)
{
	int depth = 0;

	if (percent_of(flame, node->total.value) < MIN_WIDTH)
		return 0;
	vec_for(child, &node->children) {
		int below = depth_of(flame, child);

		depth = MAX(depth, below);
	}
	return depth + flame_shows(node);
}

static void put_amount(const struct flame *flame, const struct call_node *node, FILE *out)
{
	struct sample_sum sum = node->total;

	if (flame->sampled)
		fprintf(out, "%llu samples", sum.samples);
	else if (flame->compares)
		fprintf(out, "%llu to %llu (%+lld)", sum.old, sum.value,
			(__s64)(sum.value - sum.old));
	else
		fputs(digits_cost(false, !strcmp(flame->metric->unit, "ns"), (double)sum.value, 0)
			      .text,
		      out);
	if (node->calls)
		fprintf(out, ", %llu call%s", node->calls, node->calls > 1 ? "s" : "");
}

/* A frame is an <svg> of its own, which cuts its label off at its edge at any width. */
static void draw(struct picture *picture, const struct call_node *node, __u64 left, int y)
{
	const struct flame *flame = picture->flame;
	double share = percent_of(flame, node->total.value);
	FILE *out = picture->out;

	if (share < MIN_WIDTH)
		return;
	if (flame_shows(node)) {
		AUTO_FREE char *label = flame_label(&node->site);

		fprintf(out, "<svg class=\"frame %s\" x=\"%.4f%%\" y=\"%d\" width=\"%.4f%%\" ",
			flame_class(flame, node), percent_of(flame, left), y, share);
		fprintf(out, "height=\"%d\"><title>", ROW_HEIGHT);
		put_xml(out, label);
		fprintf(out, "\n%.1f%%, ", share);
		put_amount(flame, node, out);
		fputs("</title><rect width=\"100%\" height=\"100%\"/><text x=\"4\" y=\"14\">", out);
		put_xml(out, short_names_get(&picture->names, label));
		fputs("</text></svg>\n", out);
		y -= ROW_HEIGHT;
	}
	vec_for(child, &node->children) {
		draw(picture, child, left, y);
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

static void draw_key(void *context, const char *class, const char *words)
{
	struct picture *self = context;

	fprintf(self->out,
		"<g class=\"%s\"><rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\"/><text x=\"%d\" y=\"%d\">%s</text></g>\n",
		class, self->x, self->y - 10, self->x + 18, self->y, words);
	self->x += 150;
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
		      const struct row_kind *kind __attribute__((unused)),
		      const void *result __attribute__((unused)))
{
	const struct flame *flame = printer->flame;
	FILE *out = printer->output->file;
	int bottom = HEAD_HEIGHT + depth_of(flame, flame->root) * ROW_HEIGHT;
	struct picture picture = { flame, .out = out, .x = 10, .y = bottom + FOOT_HEIGHT - 12 };

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%d\">\n",
		bottom + FOOT_HEIGHT);
	draw_heading(flame, out);
	fputs(style, out);
	flame_add_names(flame, &picture.names);
	if (flame->root->total.value)
		draw(&picture, flame->root, 0, bottom - ROW_HEIGHT);
	short_names_clear(&picture.names);
	flame_legend(flame, draw_key, &picture);
	fprintf(out,
		"<text x=\"%d\" y=\"%d\">Click a frame to zoom; click 'all' to go back.</text>\n",
		picture.x + 20, picture.y);
	fputs(script, out);
	fputs("</svg>\n", out);
}

const struct format format_svg = {
	.write = write_svg, .records = &records_flame, .cumulative = true, .draws = true
};
