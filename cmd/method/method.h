/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A method at work on some targets. Every command that measures goes through this. */
#pragma once

#include "cli/args.h"
#include "host/child.h"
#include "result/snapshot.h"

/* What to measure. It outlives the probes, as do the targets. */
struct probe_config {
	struct metric_set metrics; /* a method may add `time`, and never removes or reorders */
	enum method_id method;
	enum exit_mode exit_mode;
	__u32 every; /* at least 1 */
	bool raw;
	bool by[DIMENSION_COUNT]; /* the breakdowns that were asked for */
	bool strict;

	/* Whose calls of user functions count. With neither, everybody's. */
	pid_t pid;
	struct child *child; /* still held when the probes open */

	/* `trace`: a perf event array, by CPU, that takes a run_record for each run; or -1. */
	int trace_fd;
	int above_metric; /* send only runs whose cost in this metric passes above_value; or -1 */
	__u64 above_value;

	/*
	 * `within`: a hash map from thread id (u32, as bpf_get_current_pid_tgid() has it) to the
	 * number of open calls (u32); or -1. Function probes keep it, and program probes ignore
	 * runs on threads that have no open call in it.
	 */
	int within_fd;
};

struct probe;

struct probe_ops {
	/* Adds a series for each of its targets, those that could not be probed included. */
	int (*read)(struct probe *probe, struct snapshot *snapshot);
	/* Begins counting: called once every probe is open, just before COMMAND. Optional. */
	int (*start)(struct probe *probe);
	/* Called when `fd` is readable, on SIGCHLD, and a few times a second. Optional. */
	int (*service)(struct probe *probe);
	/* Whether all its targets are gone, so that there is no more to wait for. Optional. */
	bool (*finished)(const struct probe *probe);
	/* Ends counting, quickly; one more read follows. Optional. */
	void (*stop)(struct probe *probe);
	/* Detaches and frees. It may be slow: the result is printed first. */
	void (*free)(struct probe *probe);
};

/* A method embeds this in its own state. */
struct probe {
	const struct probe_ops *ops;
	int fd; /* to poll, or -1 */
};

/* Owns its probes. The functions below call each probe in turn. */
struct probes {
	struct probe **items;
	size_t count;
	size_t room;
	__u64 started_ns;
	__u64 stopped_ns;
};

void probe_config_init(struct probe_config *config, const struct args *args, struct child *child);

/*
 * Says in one line what is missing, why, and the remedy. Returns 0, or under --strict logs it as
 * the error and returns -ECANCELED.
 */
int probe_step_down(const struct probe_config *config, const char *format, ...) PRINTF(2, 3);

int probes_start(struct probes *probes);
int probes_service(struct probes *probes);
bool probes_finished(const struct probes *probes);
void probes_stop(struct probes *probes);
/* Fills an empty snapshot, its times included. */
int probes_read(struct probes *probes, struct snapshot *snapshot);
void probes_clear(struct probes *probes);
