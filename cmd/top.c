// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `top`: every program, live. */
#include <poll.h>

#include "base/clock.h"
#include "commands.h"
#include "engine/discovery.h"
#include "observer/attach_scan.h"
#include "top/draw.h"
#include "top/plain.h"
#include "top/screen.h"

struct top {
	struct engine engine;
	struct model model;
	struct model owners;
	struct report *by_owner; /* the latest, whose targets `owners` points to */
	struct printer printer;

	bool on_screen;
	struct ui ui;
	char *trouble;
	struct detail *detail;
};

/* Ends an interval. Without `sample`, it only gives the screen its first list. */
static int take_interval(struct top *top, bool sample)
{
	AUTO(report_freep) struct report *report = NULL;
	AUTO(report_freep) struct report *earlier = NULL;
	int err = engine_read(&top->engine);

	if (err)
		return err;
	if (top->detail) {
		detail_update(top->detail);
		top->model.probed_cost = top->detail->latest_cost;
	}
	report = engine_report(&top->engine, &(struct view){ .zeros = true }, false);
	model_update(&top->model, report, sample);
	/* The interval in which a program is closed still has its probes in it. */
	if (!top->detail || !top->detail->attached)
		top->model.probed_id = 0;
	earlier = top->by_owner;
	top->by_owner = report_by_owner(report, &report->view);
	model_update(&top->owners, top->by_owner, sample);
	ui_arrange(&top->ui);
	if (!sample || top->on_screen)
		return 0;
	return plain_write(&top->printer, top->ui.model,
			   top->ui.model->of_owners ? top->by_owner : report);
}

static void close_detail(struct top *top)
{
	detail_freep(&top->detail);
	top->ui.detail = top->detail = NULL;
}

static void open_detail(struct top *top, bool whole)
{
	top->ui.detail = top->detail = detail_open(&top->engine, top->ui.selected_id, whole);
	if (top->detail->attached)
		top->model.probed_id = top->ui.selected_id;
}

/* False once the user has asked to leave. */
static bool interact(struct top *top)
{
	AUTO(canvas_clear) struct canvas canvas = {};
	int key;

	while ((key = screen_key()) != SCREEN_NO_KEY) {
		enum ui_request request =
			key == SCREEN_QUIT ? REQUEST_QUIT : ui_press(&top->ui, key);

		if (request == REQUEST_QUIT)
			return false;
		if (request == REQUEST_SWITCH) {
			bool whole = top->detail->config.by[BY_CALLEE];

			close_detail(top);
			open_detail(top, whole);
		}
		if (request == REQUEST_OPEN)
			open_detail(top, false);
		else if (request == REQUEST_CLOSE)
			close_detail(top);
		else if (request == REQUEST_RESTART)
			detail_restart(top->detail);
	}
	/* Drawing on a terminal that has stalled would block. */
	if (poll(&(struct pollfd){ .fd = STDOUT_FILENO, .events = POLLOUT }, 1, 0) != 1)
		return true;
	canvas = screen_canvas();
	draw(&top->ui, &canvas);
	screen_show(&canvas);
	return true;
}

static int follow(void *context)
{
	struct top *top = context;
	int err = discovery_update(&top->engine);

	free(take_ptr(top->trouble));
	if (!err && discovery_skipped(&top->engine))
		top->trouble = xasprintf("%zu more programs are left out; narrow the selection",
					 discovery_skipped(&top->engine));
	if (top->trouble && !top->ui.trouble)
		log_warn("%s", top->trouble);
	top->ui.trouble = top->trouble;
	return err;
}

static int on_wake(void *context)
{
	struct top *top = context;
	struct pollfd keys = { .fd = top->on_screen ? STDIN_FILENO : -1 };

	if (top->detail)
		detail_service(top->detail);
	/* With no event asked for, this finds only a terminal that has hung up. */
	if (poll(&keys, 1, 0) > 0 || (top->on_screen && !interact(top)))
		return ENGINE_END;
	return engine_service(&top->engine);
}

static int on_interval(void *context)
{
	struct top *top = context;

	return take_interval(top, true) ?: top->on_screen && !interact(top) ? ENGINE_END : 0;
}

static bool open_screen(const struct args *args, const struct output *output)
{
	if (args->format != FORMAT_TEXT || output->path || !output->terminal ||
	    !isatty(STDIN_FILENO))
		return false;
	if (screen_open && screen_open(output->colour))
		return true;
	log_warn("printing plain rows: %s",
		 screen_open ? "this terminal cannot show a screen; check TERM"
			     : "this build lacks ncurses; rebuild after 'make deps'");
	return false;
}

static void top_clear(struct top *top)
{
	close_detail(top);
	free(top->trouble);
	ui_clear(&top->ui);
	model_clear(&top->model);
	model_clear(&top->owners);
	report_freep(&top->by_owner);
	engine_clear(&top->engine);
}

int cmd_top(const struct args *args, struct output *output)
{
	AUTO(top_clear)
	struct top top = {
		.printer = { .output = output, .format = args->format, .intervals = true },
		.owners.of_owners = true,
		.ui = { .model = args->view.group_owner ? &top.owners : &top.model,
			.other = args->view.group_owner ? &top.model : &top.owners,
			.host = top.engine.machine.name,
			.interval_ns = args->interval_ns ?: NS_PER_S,
			.order = default_order(args->view.group_owner) },
	};
	struct consumer consumer = { .context = &top,
				     .on_wake = on_wake,
				     .on_second = follow,
				     .on_interval = on_interval,
				     .interval_ns = top.ui.interval_ns };
	struct engine *engine = &top.engine;
	int err = engine_open(engine, args, output);

	attach_scan_open(engine);
	engine->config.method = METHOD_STATS;
	engine->config.every = 1; /* it is for the program that is opened */
	metric_set_ensure(&engine->config.metrics, "time");
	err = err ?: discovery_follow(engine) ?: engine_start(engine);
	if (err)
		return err;
	top.on_screen = open_screen(args, output);
	if (!top.on_screen)
		return engine_run(engine, &consumer) ?: take_interval(&top, true);
	err = take_interval(&top, false) ?: engine_wake_on(engine, STDIN_FILENO);
	err = err ?: engine_run(engine, &consumer);
	screen_close();
	return err ? log_err(err, "%s", log_last_error()) : 0;
}
