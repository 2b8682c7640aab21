/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One run, for every command that measures what is running. The engine owns COMMAND, the targets,
 * the methods and the snapshots. A command opens it, gives it targets, and consumes the snapshots.
 */
#pragma once

#include "engine/arrivals.h"
#include "engine/details.h"
#include "engine/latecomers.h"
#include "engine/lookout.h"
#include "host/machine.h"
#include "host/output.h"
#include "method/tracker.h"
#include "result/report.h"
#include "target/func/func.h"

/* It must not move once it is open. */
struct engine {
	const struct args *args;
	struct output *output;
	struct machine machine;
	struct method_config config; /* a command may adjust it until it adds targets */
	struct budget budget;
	struct child *child; /* COMMAND, or NULL */
	struct targets targets; /* those that stay to the end */
	struct latecomers latecomers;
	struct arrivals arrivals; /* those that come and go */
	struct lookout lookout;
	struct details *details; /* one of `methods`, or NULL */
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

/* For the functions that the command line names. */
struct func_query engine_func_query(const struct engine *engine);
/* Fills `targets` with the functions that it names, or else with the programs. */
int engine_resolve(struct engine *engine);
/* Attaches a method to each of `targets`. */
int engine_attach(struct engine *engine);
/* The same for programs that have just joined `targets` or `arrivals`. */
int engine_add_programs(struct engine *engine, struct target *const *programs, size_t count);
/* In place of those two: programs are targets for as long as the selectors match them. */
int engine_follow(struct engine *engine);
/* Begins to count. engine_run() does so if it has not been done. */
int engine_start(struct engine *engine);

/* loop.c: on return, with or without an error, counting has ended and COMMAND was told to end. */
int engine_run(struct engine *engine, const struct consumer *consumer);
/* Has the loop wake up when `fd` is readable, until that is closed. */
int engine_wake_on(struct engine *engine, int fd);
/* Lets the methods and the tracker do their upkeep. */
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
