// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/ui.h"

#include <sys/param.h>

#define CONTROL(letter) ((letter)&0x1f)

void cursor_clamp(struct cursor *cursor, size_t count, long page)
{
	cursor->page = MAX(page, 1);
	cursor->line = MAX(MIN(cursor->line, (long)count - 1), 0);
	cursor->first = MIN(MIN(cursor->first, cursor->line), (long)count - cursor->page);
	cursor->first = MAX(MAX(cursor->first, cursor->line - cursor->page + 1), 0);
}

static bool cursor_move(struct cursor *cursor, size_t count, int key)
{
	const struct {
		int key;
		int letter;
		long lines;
	} moves[] = {
		{ UI_UP, 'k', -1 },
		{ UI_DOWN, 'j', 1 },
		{ UI_PAGE_UP, CONTROL('b'), -cursor->page },
		{ UI_PAGE_DOWN, CONTROL('f'), cursor->page },
		{ UI_HOME, 'g', -(long)count },
		{ UI_END, 'G', (long)count },
	};

	for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
		if (key != moves[i].key && key != moves[i].letter)
			continue;
		cursor->line += moves[i].lines;
		cursor_clamp(cursor, count, cursor->page);
		return true;
	}
	return false;
}

void ui_arrange(struct ui *ui)
{
	ui->shown.count = 0;
	vec_for(entry, &ui->model->entries) {
		if (entry_matches(*entry, ui->filter) && !(ui->hide_idle && entry_is_idle(*entry)))
			*vec_push(&ui->shown) = *entry;
	}
	entries_sort(&ui->shown, ui->order);
	vec_for(entry, &ui->shown) {
		if ((*entry)->id == ui->selected_id)
			ui->cursor.line = entry - ui->shown.items;
	}
	cursor_clamp(&ui->cursor, ui->shown.count, ui->cursor.page);
}

const struct entry *ui_selected(const struct ui *ui)
{
	if (ui->detail)
		return model_find(ui->model, ui->selected_id);
	return ui->shown.count ? ui->shown.items[ui->cursor.line] : NULL;
}

static void edit_filter(struct ui *ui, int key)
{
	size_t length = strlen(ui->filter);

	if (key == UI_ENTER || key == UI_ESCAPE)
		ui->editing = false;
	if (key == UI_ESCAPE || key == CONTROL('u')) {
		length = 0;
	} else if (key == UI_BACKSPACE) {
		while (length && (ui->filter[--length] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key < UI_UP && length + 1 < sizeof(ui->filter)) {
		ui->filter[length++] = (char)key;
	}
	ui->filter[length] = '\0';
}

static void sort_by_next(struct ui *ui, int step)
{
	do
		ui->order = (struct order){ .column = (ui->order.column + COLUMN_COUNT + step) %
						      COLUMN_COUNT };
	while (columns[ui->order.column].needs[ui->model->of_owners] == NEVER_SHOWN);
}

static void show_other_list(struct ui *ui, const char *filter)
{
	const struct model *shown = ui->model;

	snprintf(ui->filter, sizeof(ui->filter), "%s", filter);
	ui->model = ui->other;
	ui->other = shown;
	ui->selected_id = 0;
	ui->cursor = (struct cursor){};
	if (columns[ui->order.column].needs[ui->model->of_owners] == NEVER_SHOWN ||
	    ui->order.column == default_order(shown->of_owners).column)
		ui->order = default_order(ui->model->of_owners);
}

static enum ui_request press_in_list(struct ui *ui, int key)
{
	switch (key) {
	case UI_ENTER:
		if (!ui->shown.count)
			break;
		if (ui->model->of_owners) {
			const struct owner *owner = &ui_selected(ui)->target->attach_info->owner;

			show_other_list(ui, owner->known ? owner->comm : owner->pin_dir);
			break;
		}
		ui->selected_id = ui_selected(ui)->id;
		ui->detail_cursor = (struct cursor){};
		return REQUEST_OPEN;
	case UI_LEFT:
	case '<':
		sort_by_next(ui, -1);
		break;
	case UI_RIGHT:
	case '>':
	case 's':
		sort_by_next(ui, 1);
		break;
	case 'r':
		ui->order.reversed = !ui->order.reversed;
		break;
	case '/':
	case 'f':
		ui->editing = true;
		break;
	case UI_ESCAPE:
		ui->filter[0] = '\0';
		ui->selected_id = 0;
		break;
	case 'o':
		show_other_list(ui, "");
		break;
	case 'i':
		ui->hide_idle = !ui->hide_idle;
		break;
	case 'q':
		return REQUEST_QUIT;
	default:
		if (cursor_move(&ui->cursor, ui->shown.count, key) && ui->shown.count)
			ui->selected_id = ui_selected(ui)->id;
	}
	return REQUEST_NONE;
}

static enum ui_request press_in_detail(struct ui *ui, int key)
{
	if (key == 'q' || key == UI_ESCAPE || key == UI_ENTER || key == UI_BACKSPACE)
		return REQUEST_CLOSE;
	if (key == 'c')
		return REQUEST_RESTART;
	if (key == 's' && ui->detail->has_stages)
		return REQUEST_SWITCH;
	cursor_move(&ui->detail_cursor, ui->detail->report ? ui->detail->report->rows.count : 0,
		    key);
	return REQUEST_NONE;
}

enum ui_request ui_press(struct ui *ui, int key)
{
	enum ui_request request = REQUEST_NONE;

	if (ui->editing)
		edit_filter(ui, key);
	else if (ui->help || key == '?' || key == 'h' || key == UI_HELP)
		ui->help = !ui->help;
	else if (key == 't')
		ui->hide_charts = !ui->hide_charts;
	else
		request = ui->detail ? press_in_detail(ui, key) : press_in_list(ui, key);
	ui_arrange(ui);
	return request;
}

void ui_clear(struct ui *ui)
{
	vec_free(&ui->shown);
}
