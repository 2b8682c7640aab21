// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The event loop of a run: it starts the probes and COMMAND, and decides when all ends. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "host/signals.h"

#define SERVICE_PERIOD_NS (250 * NS_PER_MS)
#define NEVER (~0ULL)

/* Something that is due every so often, counted from the start of the run. */
struct timer {
	__u64 period_ns;
	__u64 due_ns;
};

struct loop {
	struct engine *engine;
	const struct consumer *consumer;
	int signal_fd;
	int pidfd; /* of the process that `pid` names, or -1 */
	bool signalled;
	struct timer interval;
	struct timer second;
	struct timer progress;
};

/* A period that was slept through joins the next one. */
static bool timer_fires(struct timer *timer, __u64 now_ns)
{
	if (!timer->period_ns || now_ns < timer->due_ns)
		return false;
	timer->due_ns = (now_ns / timer->period_ns + 1) * timer->period_ns;
	return true;
}

static void show_progress(const struct loop *loop, __u64 elapsed_ns)
{
	__u64 duration_ns = loop->engine->args->duration_ns;
	double elapsed = (double)elapsed_ns / NS_PER_S;

	/* COMMAND shares the terminal, and its output would land in the middle of the line. */
	if (!loop->consumer->shows_progress || loop->engine->child)
		return;
	if (duration_ns)
		log_status("measuring: %.0f s of %g s; Ctrl-C ends the run early", elapsed,
			   (double)duration_ns / NS_PER_S);
	else
		log_status("measuring: %.0f s; Ctrl-C ends the run and prints the result", elapsed);
}

static void wait_for_event(const struct loop *loop, __u64 wait_ns)
{
	const struct consumer *consumer = loop->consumer;
	struct pollfd events = { .fd = loop->engine->epoll_fd, .events = POLLIN };

	if (consumer->wait)
		consumer->wait(consumer->context, events.fd, (int)howmany(wait_ns, NS_PER_MS));
	else
		ppoll(&events, 1, &(struct timespec){ .tv_nsec = (long)wait_ns }, NULL);
}

static bool must_end(struct loop *loop)
{
	struct engine *engine = loop->engine;

	loop->signalled = signals_drain(loop->signal_fd);
	/* Ctrl-C reaches COMMAND too, and dying of it is no failure. */
	if (loop->signalled && engine->child)
		engine->child->terminated = true;
	if (loop->signalled || engine->output->unread ||
	    (loop->pidfd >= 0 &&
	     poll(&(struct pollfd){ .fd = loop->pidfd, .events = POLLIN }, 1, 0) > 0))
		return true;
	if (engine->child)
		return child_poll(engine->child);
	return !engine->config.follows && method_set_finished(&engine->methods);
}

static int turn(struct loop *loop)
{
	const struct consumer *consumer = loop->consumer;
	struct engine *engine = loop->engine;
	__u64 end_ns = engine->args->duration_ns ?: NEVER;
	__u64 due_ns = MIN(MIN(loop->interval.due_ns, loop->progress.due_ns), end_ns);
	__u64 now_ns = method_set_elapsed_ns(&engine->methods);
	int err;

	wait_for_event(loop, MAX(due_ns, now_ns) - now_ns);
	err = consumer->on_wake ? consumer->on_wake(consumer->context) : engine_service(engine);
	now_ns = method_set_elapsed_ns(&engine->methods);
	if (err || must_end(loop) || now_ns >= end_ns)
		return err ?: ENGINE_END;
	if (timer_fires(&loop->second, now_ns) && consumer->on_second)
		err = consumer->on_second(consumer->context);
	if (!err && timer_fires(&loop->interval, now_ns) && output_has_room(engine->output, 0)) {
		log_status_clear();
		err = consumer->on_interval(consumer->context);
	}
	if (timer_fires(&loop->progress, now_ns))
		show_progress(loop, now_ns);
	return err;
}

static int begin(struct loop *loop)
{
	struct engine *engine = loop->engine;
	pid_t pid = engine->args->pid;
	int err = loop->signal_fd < 0 ? loop->signal_fd : engine_start(engine);

	if (err || signals_stop_pending())
		return err ?: ENGINE_END;
	loop->pidfd = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	if (pid && loop->pidfd < 0)
		return errno == ESRCH ? ENGINE_END
				      : log_err(-errno, "cannot watch pid %d: %m", pid);
	err = engine_wake_on(engine, loop->signal_fd) ?: engine_wake_on(engine, loop->pidfd);
	err = err ?: engine_wake_on(engine, engine->child ? engine->child->pidfd : -1);
	if (err)
		return err;
	log_debug("the run has begun");
	return engine->child ? child_release(engine->child) : 0;
}

int engine_run(struct engine *engine, const struct consumer *consumer)
{
	struct loop loop = {
		.engine = engine,
		.consumer = consumer,
		.signal_fd = signals_open(),
		.pidfd = -1,
		.interval = { consumer->interval_ns, consumer->interval_ns ?: NEVER },
		.second = { NS_PER_S, NS_PER_S },
		.progress = { SERVICE_PERIOD_NS, 0 },
	};
	int err = begin(&loop);
	int last_err;

	while (!err)
		err = turn(&loop);
	if (err == ENGINE_END)
		err = consumer->on_second ? consumer->on_second(consumer->context) : 0;
	log_status_clear();
	last_err = tracker_read(&engine->tracker, true);
	method_set_stop(&engine->methods);
	last_err = observers_call(&engine->observers, stop) ?: last_err;
	tracker_let_go(&engine->tracker);
	if (engine->child)
		child_finish(engine->child);
	/* It stays pending, which bounds the wait for the output's reader. */
	if (loop.signalled)
		raise(SIGTERM);
	fd_close(&loop.signal_fd);
	fd_close(&loop.pidfd);
	return err ?: last_err;
}
