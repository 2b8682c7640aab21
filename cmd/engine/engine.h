/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One run, for every command that measures what is running. The engine owns COMMAND, the targets,
 * the methods, the observers and the snapshots. A command opens it, gives it targets (see
 * discovery.h), and consumes the snapshots.
 */
#pragma once

#include "engine/method_set.h"
#include "engine/observer.h"
#include "host/machine.h"
#include "host/output.h"
#include "method/tracker.h"
#include "result/report.h"

/* It must not move once it is open. */
struct engine {
	const struct args *args;
	struct output *output;
	struct machine machine;
	struct method_config config; /* a command may adjust it until it adds targets */
	struct budget budget;
	struct child *child; /* COMMAND, or NULL */
	struct targets targets;
	struct observers observers;
	struct tracker tracker;
	struct method_set methods;
	struct snapshot before; /* the last two that engine_read() took */
	struct snapshot now;
	int epoll_fd;
};

/* A consumer's function returns this to end the run, or else 0 or a negative errno. */
#define ENGINE_END 1

/* What a command does during the run. Every member is optional. */
struct consumer {
	void *context;
	/* Called in place of engine_service() after each wake-up, which is a few times a second. */
	int (*on_wake)(void *context);
	/* Called once a second, and once more at the end. */
	int (*on_second)(void *context);
	/*
	 * Called as each interval but the last ends. One is skipped while the output lags behind.
	 */
	int (*on_interval)(void *context);
	__u64 interval_ns;
	/*
	 * For a consumer with events of its own: serves them until `fd` is readable or time is up.
	 */
	void (*wait)(void *context, int fd, int timeout_ms);
	bool shows_progress; /* on a terminal */
};

/* Forks COMMAND, which waits for engine_run(). It needs clearing even after a failure. */
int engine_open(struct engine *engine, const struct args *args, struct output *output);
/* Takes the probes off, and waits for COMMAND. */
void engine_clear(struct engine *engine);

/* Adds an observer, which the engine owns, and returns its state. */
void *engine_observe(struct engine *engine, const struct observer_ops *ops);
/* The state of the observer with those operations, or NULL. */
void *engine_observer(const struct engine *engine, const struct observer_ops *ops);

/* For resolving targets that this method is to measure, with that configuration. */
struct target_query engine_query(const struct engine *engine, const struct method_ops *method,
				 const struct method_config *config);
/* Attaches a method to each of `targets`. */
int engine_attach(struct engine *engine);
/* The same for those from `first` on, which have just been added. */
int engine_attach_from(struct engine *engine, size_t first);
/* Begins to count. engine_run() does so if it has not been done. */
int engine_start(struct engine *engine);

/* loop.c: on return, with or without an error, counting has ended and COMMAND was told to end. */
int engine_run(struct engine *engine, const struct consumer *consumer);
/* Has the loop wake up when `fd` is readable, until that is closed. */
int engine_wake_on(struct engine *engine, int fd);
/* Services the methods, the tracker and the observers. */
int engine_service(struct engine *engine);

/*
 * Takes a snapshot. The differences between successive ones add up to all that was counted. After a
 * failure both are as they were.
 */
int engine_read(struct engine *engine);
/* The rows for the time between the last two snapshots, or with `whole` since the start. */
struct report *engine_report(const struct engine *engine, const struct view *view, bool whole);
/* Under --strict, fails if the last snapshot lacks something that was asked for. */
int engine_check_strict(const struct engine *engine);
/* How COMMAND has failed, for the caller to free, or NULL. */
char *engine_command_failure(const struct engine *engine);
/* The method that the selected targets get, unless one of them needs another. */
const struct method_ops *engine_method(const struct engine *engine);
