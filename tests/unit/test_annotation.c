// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From stacks to lines, and the formats of both. */
#include <math.h>

#include "format/annotation.h"
#include "random.h"
#include "target/prog/prog.h"
#include "unit.h"

static struct target prog = { .kind = &prog_kind, .name = "main", .id = 7, .type = "xdp" };
static const struct metric metric = { .name = "cycles", .unit = "count" };
static const char callee[] = "a<b>&\"c' d;\xff\xef\xbf\xbf";
static const struct source_line lines[] = {
	{ &prog, "main", "/src/a.c", "x = lookup();", .number = 10 },
	{ &prog, "main", "/src/a.c", "bpf_loop(step);", .number = 11 },
	{ &prog, callee, "/src/b.h", "y++;", .number = 3 },
};

/* A digit is a BPF frame at that line, and a letter a kernel function. */
static void add_stack(struct call_node *node, const char *frames, __u64 samples)
{
	static const char *const kernel[] = { "lookup", "hash", "bpf_loop" };
	struct sample_sum sum = { .value = 100 * samples, .samples = samples };

	sample_sum_add(&node->total, sum);
	for (; *frames; frames++) {
		const struct source_line *line;

		if (*frames >= 'a') {
			node = call_enter(
				node,
				(struct call_site){ CALL_KERNEL, kernel[*frames - 'a'], NULL },
				sum);
			continue;
		}
		line = &lines[*frames - '0'];
		node = call_enter(node, (struct call_site){ CALL_FUNC, line->function, NULL }, sum);
		node = call_enter(node, (struct call_site){ CALL_LINE, NULL, line }, sum);
	}
}

static void sum_up(struct annotation *annotation)
{
	annotation->metric = &metric;
	vec_push(&annotation->progs)->target = &prog;
	annotation_sum_up(annotation);
}

static void make_example(struct annotation *annotation)
{
	add_stack(&annotation->root, "0", 10);
	add_stack(&annotation->root, "0a", 20);
	add_stack(&annotation->root, "0ab", 30);
	add_stack(&annotation->root, "1c", 5);
	add_stack(&annotation->root, "1c2", 35);
	sum_up(annotation);
}

static char *render(const struct annotation *annotation, enum format_id format)
{
	char *text = NULL;
	size_t size;
	struct output output = { .file = open_memstream(&text, &size) };
	struct printer printer = { .output = &output, .format = format };

	assert_int_equal(annotation_write(&printer, annotation), 0);
	fclose(output.file);
	return text;
}

TEST(a_line_pays_for_its_helpers_but_not_for_their_callbacks)
{
	AUTO(annotation_clear) struct annotation annotation = {};
	AUTO_FREE char *text = NULL;

	make_example(&annotation);
	text = render(&annotation, FORMAT_TEXT);
	assert_string_equal(
		text, "main  id 7  xdp  0.0 s  100 samples of cycles\n"
		      "\n"
		      "share  total  samples  function          line    source\n"
		      "60.0%  60.0%       60  main              a.c:10  x = lookup();\n"
		      "                                                    50.0% in lookup\n"
		      "35.0%  35.0%       35  a<b>&\"c' d;\\xff\xef\xbf\xbf  b.h:3   y++;\n"
		      " 5.0%  40.0%        5  main              a.c:11  bpf_loop(step);\n"
		      "                                                     5.0% in bpf_loop\n");
}

TEST(folded_names_hold_no_separator)
{
	AUTO(annotation_clear) struct annotation annotation = {};
	AUTO_FREE char *text = NULL;

	make_example(&annotation);
	text = render(&annotation, FORMAT_FOLDED);
	assert_string_equal(text,
			    "main;a.c:10 1000\n"
			    "main;a.c:10;lookup_[k] 2000\n"
			    "main;a.c:10;lookup_[k];hash_[k] 3000\n"
			    "main;a.c:11;bpf_loop_[k] 500\n"
			    "main;a.c:11;bpf_loop_[k];a<b>&\"c'_d_\\xff\xef\xbf\xbf;b.h:3 3500\n");
}

TEST(svg_escapes_names_and_places_frames_side_by_side)
{
	AUTO(annotation_clear) struct annotation annotation = {};
	AUTO_FREE char *text = NULL;

	make_example(&annotation);
	text = render(&annotation, FORMAT_SVG);
	assert_non_null(strstr(text, ">a&#60;b&#62;&#38;&#34;c&#39; d;\\xff&#xfffd;</text>"));
	assert_null(strstr(text, "a<b"));
	assert_non_null(strstr(text, "line\" x=\"0.0000%\" y=\"116\" width=\"60.0000%\""));
	assert_non_null(strstr(text, "line\" x=\"60.0000%\" y=\"116\" width=\"40.0000%\""));
}

TEST(lines_add_up_to_the_whole_for_any_stacks_and_scale)
{
	for (__u64 seed = 0; seed < 200; seed++) {
		AUTO(annotation_clear) struct annotation annotation = {};
		AUTO(call_clear) struct call_node tree = {};
		__u64 random = seed;

		for (int i = 0; i < 30; i++) {
			char frames[8] = {};
			size_t depth = 1 + (random_next(&random) >> 32) % 7;

			for (size_t j = 0; j < depth; j++)
				frames[j] = "012abc"[(random_next(&random) >> 32) % (j ? 6 : 3)];
			add_stack(&tree, frames, 1 + random_bits(&random, 8));
		}
		call_merge(&annotation.root, &tree, 1.2345);
		sum_up(&annotation);
		assert_int_equal(annotation.progs.items->cost.samples, tree.total.samples);
		assert_int_equal(annotation.progs.items->cost.value, annotation.root.total.value);
		assert_true(fabs((double)annotation.root.total.value -
				 1.2345 * (double)tree.total.value) <= 15);
		vec_for(line, &annotation.progs.items->lines)
			assert_in_range(line->total.samples, line->cost.samples,
					tree.total.samples);
	}
}

TEST(the_interval_is_wilsons)
{
	struct annotation annotation = { .root.total = { .value = 100, .samples = 100 } };
	double ci95[2];

	annotation_ci95(&annotation, (struct sample_sum){ .value = 50, .samples = 50 }, ci95);
	assert_float_equal(ci95[0], 0.4038, 0.0001);
	assert_float_equal(ci95[1], 0.5962, 0.0001);
	annotation_ci95(&annotation, (struct sample_sum){}, ci95);
	assert_float_equal(ci95[0], 0, 0.0001);
	assert_float_equal(ci95[1], 0.0370, 0.0001);
}

RUN_TESTS(cmocka_unit_test(a_line_pays_for_its_helpers_but_not_for_their_callbacks),
	  cmocka_unit_test(folded_names_hold_no_separator),
	  cmocka_unit_test(svg_escapes_names_and_places_frames_side_by_side),
	  cmocka_unit_test(lines_add_up_to_the_whole_for_any_stacks_and_scale),
	  cmocka_unit_test(the_interval_is_wilsons))
