// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `serve`: the Prometheus exporter. */
#include <errno.h>

#include "commands.h"
#include "engine/discovery.h"
#include "format/format.h"
#include "host/caps.h"
#include "method/sample/slices.h"
#include "observer/attach_scan.h"
#include "observer/builds.h"
#include "serve/address.h"
#include "serve/exporter.h"

/* To read the descriptors and files of other processes, and to ask interfaces and cgroups. */
#define FINDING_OWNERS (NEED_SYS_PTRACE | NEED_DAC_READ_SEARCH | NEED_NET_ADMIN)

struct serve {
	struct engine engine;
	struct exporter exporter;
	struct event_base *base;
	struct http *http;
};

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

static unsigned int lasting_needs(const struct args *args)
{
	unsigned int needs = NEED_BPF;

	/* Without CAP_SYSLOG the kernel hides what a new program calls, and so its tail calls. */
	if (follows_programs(args))
		needs |= NEED_SYS_ADMIN | NEED_SYSLOG | NEED_PERFMON;
	if (args->view.group_owner)
		needs |= FINDING_OWNERS;
	vec_for(selector, &args->progs) {
		if (selector->kind == SELECT_OWNER)
			needs |= FINDING_OWNERS;
		if (selector->kind == SELECT_DEV)
			needs |= NEED_NET_ADMIN;
		if (selector->kind == SELECT_PINNED)
			needs |= NEED_DAC_READ_SEARCH;
	}
	/* The keeper holds opens of the files, looks at who opens them, and probes new builds. */
	if (args->funcs.count || args->pid)
		needs |= NEED_SYS_ADMIN | NEED_PERFMON | NEED_SYS_PTRACE | NEED_DAC_READ_SEARCH;
	if (args->funcs.count)
		needs |= NEED_LEASE;
	return needs;
}

static int open_targets(struct engine *engine)
{
	const struct args *args = engine->args;
	int err;

	attach_scan_open(engine);
	engine->config.pid = 0;
	/*
	 * An exporter stays on, so `auto` attaches nothing unless what was asked for takes a probe.
	 */
	if (args->method == METHOD_AUTO && !args->every && !args->budget &&
	    !names_a_counter(args) && !sample_slices_of_code(&engine->config))
		engine->config.method = METHOD_STATS;
	err = follows_programs(args) ? discovery_follow(engine) : 0;
	/* Capabilities belong to a thread, so they go before the functions' probes start any. */
	err = err ?: caps_keep_only(lasting_needs(args));
	return err ?: args->funcs.count ? builds_open(engine) : 0;
}

static int on_wake(void *context)
{
	struct serve *self = context;
	enum log_level level = log_set_level(LOG_SILENT);
	int err;

	/* What fails here fails in the update too, which says so once. */
	if (!self->exporter.failure)
		log_set_level(level);
	err = engine_service(&self->engine);
	log_set_level(level);
	return self->engine.args->strict ? err : 0;
}

static int on_second(void *context)
{
	struct serve *self = context;
	int err = exporter_update(&self->exporter);

	return self->engine.args->strict ? err : 0;
}

static void end_wait(evutil_socket_t fd, short what, void *base)
{
	(void)fd, (void)what;
	event_base_loopbreak(base);
}

/* Requests are answered while the engine has nothing to do. */
static void answer_requests(void *context, int fd, int timeout_ms)
{
	struct event_base *base = ((struct serve *)context)->base;
	struct timeval timeout = { .tv_usec = 1000L * timeout_ms };

	if (event_base_once(base, fd, EV_READ, end_wait, base, &timeout))
		mem_exhausted();
	event_base_dispatch(base);
}

static void log_libevent(int severity, const char *message)
{
	if (severity == EVENT_LOG_ERR)
		log_error("%s", message);
	else
		log_debug("%s", message);
}

static int run(struct serve *self, const union address *address, int *listen_fd)
{
	AUTO_FREE char *where = address_format(address);
	struct consumer consumer = {
		.context = self, .on_wake = on_wake, .on_second = on_second, .wait = answer_requests
	};
	int err = open_targets(&self->engine) ?: engine_start(&self->engine);

	if (err)
		return err;
	exporter_init(&self->exporter, &self->engine);
	event_set_log_callback(log_libevent);
	self->base = event_base_new();
	if (!self->base)
		return log_err(-EMFILE, "cannot make an event loop; raise the limit (ulimit -n)");
	self->http = http_new(self->base, take_fd(*listen_fd), exporter_pages, &self->exporter);
	log_warn("serving on http://%s/metrics", where);
	return engine_run(&self->engine, &consumer);
}

/* Only where it was asked for: a service's journal has no use for it. */
static int print_result(const struct args *args, struct exporter *exporter, struct output *output)
{
	struct printer printer = printer_for(args, output);
	AUTO(report_freep) struct report *report = NULL;

	if (args->format == FORMAT_TEXT && !args->output)
		return 0;
	return exporter_report(exporter, &args->view, &report) ?: printer_write(&printer, report);
}

static void serve_clear(struct serve *self)
{
	http_freep(&self->http);
	if (self->base)
		event_base_free(self->base);
	exporter_clear(&self->exporter);
	engine_clear(&self->engine);
}

int cmd_serve(const struct args *args, struct output *output)
{
	AUTO(serve_clear) struct serve self = {};
	AUTO_CLOSE int listen_fd = -1;
	union address address;
	int err = address_parse(args->listen ?: ADDRESS_DEFAULT, &address);

	if (err)
		return err;
	listen_fd = address_listen(&address);
	err = listen_fd < 0 ? listen_fd : engine_open(&self.engine, args, output);
	return err ?: run(&self, &address, &listen_fd) ?: print_result(args, &self.exporter, output);
}
