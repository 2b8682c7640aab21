// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <locale.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "random.h"
#include "scene.h"
#include "top/draw.h"
#include "unit.h"

#define MODEL AUTO(model_clear) struct model
#define CANVAS AUTO(canvas_clear) struct canvas

/* A program with only `time`, as `stats` gives it. */
static struct series *add_program(struct scene *scene, const char *name, __u64 runs, __u64 cost_ns)
{
	struct series *series = scene_add(scene, name);

	assert_int_equal(metric_parse("time", &scene->metrics.items[0]), 0);
	scene_run(series, runs, cost_ns);
	tally_clear(&series->readings.items[--series->readings.count].tally);
	scene->snapshot.elapsed_ns = 2 * NS_PER_S;
	scene->view = (struct view){ .zeros = true, .hist = true };
	return series;
}

static __u32 id_of(const struct scene *scene, size_t index)
{
	return scene->targets.items[index]->id;
}

TEST(rates_costs_and_shares)
{
	SCENE scene = {};
	MODEL model = {};
	const struct entry *entry;
	double history[3];

	add_program(&scene, "busy", 1000000, 100);
	add_program(&scene, "idle", 0, 0);
	add_program(&scene, "blind", 0, 0)->error = xstrdup("no statistics");
	model_update(&model, scene_report(&scene, NULL), true);
	entry = model_find(&model, id_of(&scene, 0));
	assert_float_equal(entry->stats[STAT_RATE], 500000, 0);
	assert_float_equal(entry->stats[STAT_COST], 100, 0);
	assert_float_equal(model_total(&model, STAT_SHARE), 0.05, 1e-9);
	assert_true(isnan(model_find(&model, id_of(&scene, 1))->stats[STAT_COST]));
	assert_true(model_find(&model, id_of(&scene, 1))->stats[STAT_SHARE] == 0);
	assert_true(isnan(model_find(&model, id_of(&scene, 2))->stats[STAT_RATE]));
	assert_string_equal(entry_warning(model_find(&model, id_of(&scene, 2))), "no statistics");

	/* While it is probed, the kernel's time is not believed. */
	model.probed_id = entry->id;
	model.probed_cost = 40;
	model_update(&model, scene.report, true);
	entry_history(entry, STAT_COST, history, ARRAY_SIZE(history));
	assert_true(isnan(history[0]) && history[1] == 100 && history[2] == 40);
	assert_float_equal(columns[COLUMN_MEAN].number(entry), 70, 0);

	model_update(&model, &(struct report){}, true);
	assert_int_equal(model.entries.count, 0);
}

TEST(the_cursor_stays_with_its_program_and_blanks_sort_last)
{
	SCENE scene = {};
	MODEL model = {};
	AUTO(ui_clear) struct ui ui = { .model = &model, .order.column = COLUMN_COST };

	add_program(&scene, "idle", 0, 0);
	add_program(&scene, "cheap", 9, 10);
	add_program(&scene, "middling", 9, 20);
	add_program(&scene, "dear", 9, 30);
	model_update(&model, scene_report(&scene, NULL), true);
	ui_arrange(&ui);
	assert_string_equal(ui_selected(&ui)->target->name, "dear");
	ui_press(&ui, 'j');
	ui_press(&ui, UI_DOWN);
	ui_press(&ui, 'r');
	assert_int_equal(ui.cursor.line, 0);
	assert_string_equal(ui_selected(&ui)->target->name, "cheap");
	assert_string_equal(ui.shown.items[3]->target->name, "idle");
	for (const char *key = "/qq\x7f"; *key; key++)
		assert_int_equal(ui_press(&ui, *key), REQUEST_NONE);
	assert_string_equal(ui.filter, "q");
	ui_press(&ui, UI_ENTER);
	assert_null(ui_selected(&ui));
	assert_int_equal(ui_press(&ui, UI_ENTER), REQUEST_NONE);
}

TEST(the_order_goes_by_the_hook_where_that_is_known)
{
	SCENE scene = {};
	MODEL model = {};
	AUTO(ui_clear) struct ui ui = { .model = &model, .order.column = COLUMN_WHOLE_SHARE };
	struct series *series;

	add_program(&scene, "plain", 1000, 100);
	add_program(&scene, "unknown", 1000, 200)->hook_kind = "xdp";
	series = add_program(&scene, "trapped", 1000, 7);
	series->hook_kind = "uprobe";
	series->readings.items[0].hook = (struct calibration){ true, 8193, 0 };
	model_update(&model, scene_report(&scene, NULL), true);
	ui_arrange(&ui);
	assert_string_equal(ui.shown.items[0]->target->name, "trapped");
	assert_string_equal(ui.shown.items[1]->target->name, "unknown");
	assert_true(isnan(ui.shown.items[1]->stats[STAT_SHARE_WITH_HOOK]));
	assert_float_equal(model_total_with_hooks(&model), 1000 * (100 + 200 + 8200) / 2e9, 1e-9);
}

TEST(numbers_and_text_are_made_to_fit)
{
	CANVAS canvas = { .height = 2, .width = 20 };

	assert_string_equal(digits_fitted(1234.56, 1, 7).text, "1,234.6");
	assert_string_equal(digits_fitted(12345.6, 1, 7).text, "12,346");
	assert_string_equal(digits_fitted(12345678, 0, 7).text, "12.3M");
	assert_string_equal(digits_fitted(NAN, 0, 7).text, "-");
	canvas_left(&canvas, 0, 0, 20, STYLE_PLAIN, "a\033[2Jb\xc3\xa9");
	canvas_left(&canvas, 0, 15, 20, STYLE_PLAIN, "abcdefgh");
	canvas_bars(&canvas, (struct area){ 0, 0, 2, 4 }, STYLE_CHART,
		    (double[]){ 8, 4, 1e-9, NAN }, 8);
	assert_string_equal(canvas.pieces.items[0].text, "a\\x1b[2Jb?");
	assert_string_equal(canvas.pieces.items[1].text, "abcd~");
	assert_string_equal(canvas.pieces.items[2].text, "##_ ");
	assert_string_equal(canvas.pieces.items[3].text, "#   ");
}

static void check_drawing(struct ui *ui, __u64 *seed)
{
	CANVAS canvas = { .height = (int)random_bits(seed, 6),
			  .width = (int)random_bits(seed, 8),
			  .unicode = random_bits(seed, 1) };

	draw(ui, &canvas);
	vec_for(piece, &canvas.pieces) {
		AUTO_FREE char *printable = text_printable(piece->text);

		assert_in_range(piece->y, 0, canvas.height - 1);
		assert_in_range(piece->x, 0, canvas.width);
		assert_true(piece->x + (int)text_width(piece->text) <= canvas.width);
		assert_string_equal(printable, piece->text);
	}
}

TEST(any_keys_on_any_screen_stay_inside_it)
{
	static const int keys[] = { UI_UP,	  UI_DOWN,   UI_PAGE_DOWN, UI_END, UI_ENTER,
				    UI_ENTER,	  UI_ESCAPE, UI_LEFT,	   'r',	   'i',
				    't',	  '?',	     '/',	   'q',	   0xc3,
				    UI_BACKSPACE, 'o' };
	static const char *const names[] = {
		"", "plain", "\033[2J\n", "\u6f22\u5b57\u6f22\u5b57\u6f22\u5b57\u6f22",
		"a_name_that_goes_on_and_on_and_on_for_more_than_any_column_could_hold"
	};
	SCENE scene = {};
	MODEL model = {};
	struct detail detail = {};
	MODEL owners = { .of_owners = true };
	AUTO(report_freep) struct report *by_owner = NULL;
	AUTO(ui_clear) struct ui ui = { .model = &model, .other = &owners, .host = "host" };
	__u64 seed = 1;

	setlocale(LC_CTYPE, "C.UTF-8");
	for (size_t i = 0; i < 20; i++) {
		struct series *series = add_program(&scene, names[i % ARRAY_SIZE(names)],
						    random_bits(&seed, 30), random_bits(&seed, 30));

		tally_add_bucket(&series->readings.items[0].tally, random_bits(&seed, 10), 5);
		if (i % 3)
			notes_add(&series->notes, NOTE_DISTURBED, "%s and %s", names[4], names[4]);
	}
	scene_report(&scene, NULL);
	by_owner = report_by_owner(scene.report, &scene.view);
	model_update(&owners, by_owner, true);
	detail = (struct detail){ .targets = scene.targets, .report = scene.report };
	for (size_t i = 0; i < 3000; i++) {
		enum ui_request request =
			ui_press(&ui, keys[(random_next(&seed) >> 32) % ARRAY_SIZE(keys)]);

		if (request == REQUEST_OPEN || request == REQUEST_CLOSE)
			ui.detail = request == REQUEST_OPEN ? &detail : NULL;
		model_update(&model, i % 500 ? scene.report : &(struct report){}, true);
		ui_arrange(&ui);
		check_drawing(&ui, &seed);
	}
}

RUN_TESTS(cmocka_unit_test(rates_costs_and_shares),
	  cmocka_unit_test(the_cursor_stays_with_its_program_and_blanks_sort_last),
	  cmocka_unit_test(the_order_goes_by_the_hook_where_that_is_known),
	  cmocka_unit_test(numbers_and_text_are_made_to_fit),
	  cmocka_unit_test(any_keys_on_any_screen_stay_inside_it))
