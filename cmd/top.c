// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `top`: every program, live. */
#include <errno.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "commands.h"
#include "host/signals.h"
#include "engine/watch.h"
#include "target/prog/survey.h"
#include "top/draw.h"
#include "top/plain.h"
#include "top/screen.h"

#define OWNERS_STALE_NS (10 * NS_PER_S)
/* Finding owners reads all of /proc, so it gets at most one part in this many of the time. */
#define OWNERS_DUTY 20
#define NEVER (~0ULL)

struct top {
	const struct args *args;
	struct watch *watch;
	struct machine machine;
	struct model model;
	__u64 owners_seen_ns;
	__u64 owners_allowed_ns;
	struct printer printer;

	bool on_screen;
	struct ui ui;
	char *trouble;
	struct prog_methods *methods;
	struct detail *detail;
};

/* Something that is due every so often, counted from the start of the run. */
struct timer {
	__u64 period_ns;
	__u64 due_ns;
};

static bool timer_fires(struct timer *timer, __u64 now_ns)
{
	if (now_ns < timer->due_ns)
		return false;
	timer->due_ns = (now_ns / timer->period_ns + 1) * timer->period_ns;
	return true;
}

static void find_owners(struct top *top)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = NULL;
	__u64 now_ns = clock_now_ns();

	if (now_ns < top->owners_allowed_ns ||
	    (!top->model.has_newcomers && now_ns - top->owners_seen_ns < OWNERS_STALE_NS))
		return;
	survey = prog_survey_new();
	vec_for(entry, &top->model.entries) {
		const struct prog_owner *owner = prog_survey_owner(survey, (*entry)->id);

		(*entry)->owner_pid = owner ? owner->pid : 0;
		snprintf((*entry)->owner, sizeof((*entry)->owner), "%s", owner ? owner->comm : "");
	}
	top->model.has_newcomers = false;
	top->owners_seen_ns = clock_now_ns();
	top->owners_allowed_ns = now_ns + OWNERS_DUTY * (top->owners_seen_ns - now_ns);
}

/* Ends an interval. Without `sample`, it only begins the first. */
static int take_interval(struct top *top, bool sample)
{
	AUTO(report_freep) struct report *report = NULL;
	int err = watch_read(top->watch);

	if (err)
		return err;
	if (top->detail) {
		detail_update(top->detail);
		top->model.probed_cost = top->detail->latest_cost;
	}
	report = report_between(watch_before(top->watch), watch_now(top->watch),
				&(struct view){ .zeros = true }, &top->machine);
	model_update(&top->model, report, sample);
	/* The interval in which a program is closed still has its probes in it. */
	if (!top->detail || !top->detail->attached)
		top->model.probed_id = 0;
	find_owners(top);
	ui_arrange(&top->ui);
	return sample && !top->on_screen ? plain_write(&top->printer, &top->model, report) : 0;
}

static void close_detail(struct top *top)
{
	detail_freep(&top->detail);
	top->ui.detail = top->detail = NULL;
}

static void open_detail(struct top *top)
{
	top->methods = top->methods ?: prog_methods_new();
	top->ui.detail = top->detail = detail_open(top->args, top->methods, top->ui.selected_id);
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
		if (request == REQUEST_OPEN)
			open_detail(top);
		else if (request == REQUEST_CLOSE)
			close_detail(top);
		else if (request == REQUEST_RESTART)
			detail_restart(top->detail);
	}
	canvas = screen_canvas();
	draw(&top->ui, &canvas);
	screen_show(&canvas);
	return true;
}

static int follow(struct top *top)
{
	int err = watch_follow(top->watch);

	free(take_ptr(top->trouble));
	if (!err && watch_skipped(top->watch))
		top->trouble = xasprintf("%zu more programs are left out; narrow the selection",
					 watch_skipped(top->watch));
	if (top->trouble && !top->ui.trouble)
		log_warn("%s", top->trouble);
	top->ui.trouble = top->trouble;
	return err;
}

static int loop(struct top *top, int signal_fd)
{
	struct pollfd watches[] = { { .fd = signal_fd, .events = POLLIN },
				    { .fd = top->on_screen ? STDIN_FILENO : -1,
				      .events = POLLIN } };
	struct timer interval = { top->ui.interval_ns, top->ui.interval_ns };
	struct timer following = { WATCH_FOLLOW_MS * NS_PER_MS, WATCH_FOLLOW_MS * NS_PER_MS };
	__u64 end_ns = top->args->duration_ns ?: NEVER;
	__u64 start_ns = clock_now_ns();
	int err = 0;

	while (!err && (!top->on_screen || interact(top))) {
		__u64 now_ns = clock_now_ns() - start_ns;
		__u64 due_ns = MAX(MIN(MIN(interval.due_ns, following.due_ns), end_ns), now_ns);
		struct timespec wait = { .tv_nsec = (long)MIN(due_ns - now_ns,
							      WATCH_SERVICE_MS * NS_PER_MS) };

		if (ppoll(watches, ARRAY_SIZE(watches), &wait, NULL) < 0 && errno != EINTR)
			return log_err(-errno, "cannot wait for the next interval: %m");
		now_ns = clock_now_ns() - start_ns;
		if (signals_drain(signal_fd) || watches[1].revents & ~POLLIN || now_ns >= end_ns)
			return top->on_screen ? 0 : follow(top) ?: take_interval(top, true);
		if (top->detail)
			detail_service(top->detail);
		err = watch_service(top->watch);
		if (!err && timer_fires(&following, now_ns))
			err = follow(top);
		if (!err && timer_fires(&interval, now_ns))
			err = take_interval(top, true);
	}
	return err;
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
	prog_methods_freep(&top->methods);
	free(top->trouble);
	ui_clear(&top->ui);
	model_clear(&top->model);
	watch_freep(&top->watch);
}

int cmd_top(const struct args *args, struct output *output)
{
	AUTO(top_clear)
	struct top top = {
		.args = args,
		.printer = { .output = output, .format = args->format, .intervals = true },
		.ui = { .model = &top.model,
			.host = top.machine.name,
			.interval_ns = args->interval_ns ?: NS_PER_S,
			.order.column = COLUMN_SHARE },
	};
	AUTO_CLOSE int signal_fd = signals_open();
	struct probe_config config;
	int err;

	probe_config_init(&config, args, NULL);
	config.method = METHOD_STATS;
	metric_set_ensure(&config.metrics, "time");
	machine_describe(&top.machine);
	err = signal_fd < 0 ? signal_fd
			    : watch_open(args, &config, &top.watch) ?: take_interval(&top, false);
	if (err)
		return err;
	top.on_screen = open_screen(args, output);
	err = loop(&top, signal_fd);
	if (!top.on_screen)
		return err;
	screen_close();
	return err ? log_err(err, "%s", log_last_error()) : 0;
}
