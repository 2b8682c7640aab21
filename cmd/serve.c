// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `serve`: the Prometheus exporter. */
#include <errno.h>
#include <sys/syscall.h>

#include "commands.h"
#include "format/format.h"
#include "host/caps.h"
#include "host/signals.h"
#include "method/uprobe/attach/kernel_link.h"
#include "method/uprobe/uprobe.h"
#include "engine/builds.h"
#include "serve/address.h"
#include "serve/exporter.h"

struct loop {
	struct event_base *base;
	struct exporter *exporter;
	VEC(struct event *) events;
	bool strict;
	int err;
};

static int functions_open(const struct args *args, struct probes *functions)
{
	struct probe_config config;
	struct func_query query = {
		.selectors = args->funcs.items,
		.count = args->funcs.count,
		.pid = args->pid,
		.pid_all = args->pid_all,
	};

	if (!args->funcs.count)
		return 0;
	probe_config_init(&config, args, NULL);
	query.exits = uprobe_needs_exits(&config);
	return uprobe_builds_open(&config, &query, functions);
}

static bool follows_programs(const struct args *args)
{
	return args->progs.count || !args->funcs.count;
}

static bool names_a_counter(const struct args *args)
{
	for (size_t i = 0; i < args->metrics.count && !args->metrics.defaulted; i++) {
		enum metric_source source = args->metrics.items[i].source;

		if (source != METRIC_TIME && source != METRIC_RUNS)
			return true;
	}
	return false;
}

static int open_watch(const struct args *args, struct watch **watch)
{
	struct probe_config config;

	probe_config_init(&config, args, NULL);
	config.pid = 0;
	/* An exporter stays on, so `auto` attaches nothing unless what was asked for takes a probe.
	 */
	if (config.method == METHOD_AUTO && !args->every && !names_a_counter(args))
		config.method = METHOD_STATS;
	return watch_open(args, follows_programs(args) ? &config : NULL, watch);
}

static unsigned int lasting_needs(const struct args *args)
{
	unsigned int needs = NEED_BPF;

	/* Without CAP_SYSLOG the kernel hides what a new program calls, and so its tail calls. */
	if (follows_programs(args))
		needs |= NEED_SYS_ADMIN | NEED_SYSLOG | NEED_PERFMON;
	vec_for(selector, &args->progs) {
		if (selector->kind == SELECT_DEV)
			needs |= NEED_NET_ADMIN;
		if (selector->kind == SELECT_PINNED)
			needs |= NEED_DAC_READ_SEARCH;
	}
	/* A new build is read, leased and probed as the first was. */
	if (args->funcs.count)
		needs |= NEED_PERFMON | NEED_LEASE | NEED_DAC_READ_SEARCH;
	/* Classic uprobes take this, and so do counters on Debian's kernels. */
	if (args->funcs.count && (uprobe_try_multi() || names_a_counter(args)))
		needs |= NEED_SYS_ADMIN;
	/* Each new child of the process needs probes of its own. */
	if (args->pid)
		needs |= NEED_SYS_ADMIN | NEED_PERFMON | NEED_SYS_PTRACE | NEED_DAC_READ_SEARCH;
	return needs;
}

#define CALLBACK(name)                                               \
	static void name(evutil_socket_t fd __attribute__((unused)), \
			 short what __attribute__((unused)), void *context)

static void end_if_failed(struct loop *loop, int err)
{
	if (!err)
		return;
	loop->err = err;
	event_base_loopbreak(loop->base);
}

CALLBACK(on_service)
{
	struct loop *loop = context;
	enum log_level level = log_set_level(LOG_SILENT);
	int err;

	/* What fails here fails in the update too, which says so once. */
	if (!loop->exporter->failure)
		log_set_level(level);
	err = watch_service(loop->exporter->watch);
	log_set_level(level);
	end_if_failed(loop, loop->strict ? err : 0);
}

CALLBACK(on_follow)
{
	struct loop *loop = context;
	int err = exporter_update(loop->exporter);

	end_if_failed(loop, loop->strict ? err : 0);
}

CALLBACK(on_signal)
{
	if (signals_drain(fd))
		event_base_loopbreak(((struct loop *)context)->base);
}

CALLBACK(on_process_end)
{
	log_warn("the process has ended");
	event_base_loopbreak(((struct loop *)context)->base);
}

static void loop_add(struct loop *loop, int fd, long period_ms, event_callback_fn callback)
{
	struct timeval period = { period_ms / 1000, period_ms % 1000 * 1000 };
	struct event *event = xcheck(
		event_new(loop->base, fd, EV_PERSIST | (fd < 0 ? 0 : EV_READ), callback, loop));

	*vec_push(&loop->events) = event;
	if (event_add(event, period_ms ? &period : NULL))
		loop->err = log_err(-errno, "cannot wait for an event: %m");
}

static void loop_clear(struct loop *loop)
{
	vec_for(event, &loop->events)
		event_free(*event);
	vec_free(&loop->events);
	if (loop->base)
		event_base_free(loop->base);
}

static void log_libevent(int severity, const char *message)
{
	if (severity == EVENT_LOG_ERR)
		log_error("%s", message);
	else
		log_debug("%s", message);
}

static int serve(const struct args *args, struct exporter *exporter, const union address *address,
		 int *listen_fd)
{
	AUTO_FREE char *where = address_format(address);
	AUTO_CLOSE int signal_fd = signals_open();
	AUTO_CLOSE int pidfd = args->pid ? (int)syscall(SYS_pidfd_open, args->pid, 0) : -1;
	AUTO(loop_clear) struct loop loop = { .exporter = exporter, .strict = args->strict };
	AUTO(http_freep) struct http *http = NULL;

	if (signal_fd < 0)
		return signal_fd;
	if (args->pid && pidfd < 0)
		return log_err(-errno, "cannot watch pid %d: %m", args->pid);
	event_set_log_callback(log_libevent);
	loop.base = event_base_new();
	if (!loop.base)
		return log_err(-EMFILE, "cannot make an event loop; raise the limit (ulimit -n)");
	http = http_new(loop.base, take_fd(*listen_fd), exporter_pages, exporter);
	loop_add(&loop, -1, WATCH_SERVICE_MS, on_service);
	loop_add(&loop, -1, WATCH_FOLLOW_MS, on_follow);
	loop_add(&loop, signal_fd, 0, on_signal);
	if (pidfd >= 0)
		loop_add(&loop, pidfd, 0, on_process_end);
	if (loop.err)
		return loop.err;
	log_warn("serving on http://%s/metrics", where);
	if (event_base_dispatch(loop.base) < 0)
		return log_err(-EIO, "the event loop failed: %m");
	return loop.err;
}

/* Only where it was asked for: a service's journal has no use for it. */
static int print_result(const struct args *args, struct exporter *exporter, struct output *output)
{
	struct printer printer = { .output = output,
				   .format = args->format,
				   .pretty = args->pretty };
	AUTO(report_freep) struct report *report = NULL;

	if (args->format == FORMAT_TEXT && !args->output)
		return 0;
	return exporter_report(exporter, &args->view, &report) ?: printer_write(&printer, report);
}

int cmd_serve(const struct args *args, struct output *output)
{
	AUTO(probes_clear) struct probes functions = {};
	AUTO(watch_freep) struct watch *watch = NULL;
	AUTO(exporter_clear) struct exporter exporter = {};
	AUTO_CLOSE int listen_fd = -1;
	union address address;
	int err = address_parse(args->listen ?: ADDRESS_DEFAULT, &address);

	if (err)
		return err;
	listen_fd = address_listen(&address);
	if (listen_fd < 0)
		return listen_fd;
	/* Capabilities belong to a thread, so they go before the functions' probes start any. */
	err = open_watch(args, &watch) ?: caps_keep_only(lasting_needs(args));
	err = err ?: functions_open(args, &functions) ?: watch_adopt(watch, &functions);
	if (err)
		return err;
	exporter_init(&exporter, watch, args->pretty);
	return serve(args, &exporter, &address, &listen_fd)
		       ?: print_result(args, &exporter, output);
}
